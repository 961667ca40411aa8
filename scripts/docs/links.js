import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readPage } from './page.js';

const EXTERNAL = /^([a-z][a-z\d+.-]*:|\/\/)/i;

/** One message for each relative link or image whose file or anchor is missing. */
export function brokenLinks(page) {
  return page.links
    .filter(({ url }) => !EXTERNAL.test(url))
    .flatMap(({ url, line }) => {
      const problem = problemOf(page, url);
      return problem ? [`${page.path}:${line}: broken link "${url}": ${problem}`] : [];
    });
}

function problemOf(page, url) {
  const [file, anchor] = url.split('#').map(decodeURIComponent);
  // GitHub reads a leading slash from the root of the repository.
  const target = file ? join(file.startsWith('/') ? '.' : dirname(page.path), file) : page.path;
  if (!existsSync(target)) return `there is no ${target}`;
  if (anchor && target.endsWith('.md') && !readPage(target).anchors.has(anchor)) return `${target} has no such heading`;
  return undefined;
}
