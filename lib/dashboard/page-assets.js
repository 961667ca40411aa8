// This runs only in the checkout. scripts/build.js ships its result as a constant, so that the package reads
// no file at run time and can be bundled.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';

const folder = join(import.meta.dirname, 'page');
const read = (name) => readFileSync(join(folder, name), 'utf8');
const { output } = await build({ cwd: folder, input: './main.ts', write: false });

export const ASSETS = {
  html: read('index.html'),
  script: output[0].code,
  style: read('page.css'),
  icon: read('icon.svg'),
};
