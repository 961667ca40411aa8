import { createRequire } from 'node:module';
import { resolve } from 'node:path';

const require = createRequire(import.meta.url);

/** A file of an installed package, whether or not the package exports it. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export const load = (file: string): any => require(resolve(import.meta.dirname, '../../../node_modules', file));
