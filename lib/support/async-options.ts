import * as z from 'zod/mini';
import { parseOptions } from './options.js';
import { dig } from './shapes.js';

const schema = z.custom(
  (given) => ['useFactory', 'useClass', 'useExisting'].some((source) => dig(given, source)),
  'an object with useFactory, useClass or useExisting. Options that are at hand go to the method without "Async"',
);

/** Without one of these, Nest fails the boot with an error about a token that no user has seen. */
export function checkedAsyncOptions<Options>(options: Options, place: string): Options {
  return parseOptions(schema, options, place) as Options;
}
