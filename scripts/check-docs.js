// Compiles the manual's examples against dist, and checks its relative links. Name pages to check only those.
import { existsSync, readdirSync } from 'node:fs';
import { compileErrors } from './docs/examples.js';
import { brokenLinks } from './docs/links.js';
import { readPage } from './docs/page.js';

const named = process.argv.slice(2);
const pages = (named.length > 0 ? named : wholeManual()).map(readPage);
const examples = pages.flatMap((page) => page.examples);
const problems = [...compileErrors(examples), ...pages.flatMap(brokenLinks)];
if (examples.length === 0) problems.push('No ```ts example was found, so nothing was compiled.');

for (const problem of problems) console.error(problem);
console.log(`Pages: ${pages.length}. Examples: ${examples.length}. Problems: ${problems.length}.`);
process.exitCode = problems.length > 0 ? 1 : 0;

function wholeManual() {
  const docs = readdirSync('docs').map((name) => `docs/${name}`);
  return ['README.md', 'CHANGELOG.md', ...docs].filter((path) => path.endsWith('.md') && existsSync(path));
}
