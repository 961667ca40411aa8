import * as z from 'zod/mini';
import { callback, type Schema } from '../support/options.js';
import { askWhether } from '../support/user-callback.js';

/** What a pattern is matched against. For gRPC, `method` is `POST` and `url` a path such as `/shop.Stock/GetLevel`. */
export interface MatchedRequest {
  readonly method: string;
  readonly url: string;
}

/** A verb, the start of a URL or path, or both, as in `'POST https://auth.example.com/token'`; a RegExp for the URL; or a function. */
export type RequestPattern = string | RegExp | ((request: MatchedRequest) => boolean);

export type RequestPatterns = RequestPattern | readonly RequestPattern[];

const TEXT = /^(?:(?<verb>[a-z]+)(?: +|$))?(?<start>(?:https?:\/)?\/\S*)?$/i;
const EXPECTED =
  "a verb, a URL or both, as in 'POST https://auth.example.com/token', a RegExp, a function, or a list of those";

function isPatternText(text: string): boolean {
  const { verb, start } = TEXT.exec(text)?.groups ?? {};
  return start === undefined ? verb !== undefined : URL.canParse(start, 'http://localhost');
}

const pattern = z.union([
  z.string().check(z.refine(isPatternText, EXPECTED)),
  z.instanceof(RegExp),
  callback<RequestPattern>(),
]);

export const requestPatternsSchema: Schema<RequestPatterns> = z.union([pattern, z.array(pattern)], EXPECTED);

export function matchesRequest(role: string, patterns: RequestPatterns | undefined, request: MatchedRequest): boolean {
  return [patterns ?? []].flat().some((one) => {
    if (typeof one === 'string') return matchesText(one, request);
    return one instanceof RegExp ? request.url.search(one) >= 0 : askWhether(role, one, request);
  });
}

/** A path matches by whole segments, so that `/token` does not take in `/tokens`. */
function matchesText(text: string, { method, url }: MatchedRequest): boolean {
  const { verb = method, start = '/' } = TEXT.exec(text)?.groups ?? {};
  const actual = URL.parse(url, 'http://localhost');
  const wanted = actual && URL.parse(start, actual.href);
  if (verb.toUpperCase() !== method || !wanted || wanted.origin !== actual.origin) return false;
  const hasQuery = [...wanted.searchParams].every(([name, value]) => actual.searchParams.get(name) === value);
  return hasQuery && `${actual.pathname}/`.startsWith(wanted.pathname.replace(/\/?$/, '/'));
}
