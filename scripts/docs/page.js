import { readFileSync } from 'node:fs';
import GithubSlugger from 'github-slugger';
import { fromMarkdown } from 'mdast-util-from-markdown';
import { toString } from 'mdast-util-to-string';

const TYPESCRIPT = /^(ts|typescript)$/i;
const HTML_LINK = /\s(?:href|src|srcset)=["']([^"'\s]+)/g;
const HTML_ANCHOR = /\s(?:id|name)=["']([^"']+)/g;

const flatten = (node) => [node, ...(node.children ?? []).flatMap(flatten)];
const lineOf = (node) => node.position.start.line;

/** A Markdown page's TypeScript examples, its links and images, and the anchors that GitHub gives it. */
export function readPage(path) {
  const nodes = flatten(fromMarkdown(readFileSync(path)));
  const ofType = (...types) => nodes.filter(({ type }) => types.includes(type));
  const inHtml = (pattern) =>
    ofType('html').flatMap((node) => [...node.value.matchAll(pattern)].map(([, url]) => ({ ...node, url })));
  const slugger = new GithubSlugger();
  return {
    path,
    examples: ofType('code')
      .filter(({ lang }) => TYPESCRIPT.test(lang ?? ''))
      .map((node) => ({ path, firstLine: lineOf(node) + 1, code: node.value })),
    links: [...ofType('link', 'image', 'definition'), ...inHtml(HTML_LINK)].map((node) => ({
      url: node.url,
      line: lineOf(node),
    })),
    anchors: new Set([
      ...ofType('heading').map((node) => slugger.slug(toString(node))),
      ...inHtml(HTML_ANCHOR).map(({ url }) => url),
    ]),
  };
}
