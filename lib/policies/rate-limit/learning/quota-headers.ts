import { type Dictionary, type List, parseDictionary, parseList } from 'structured-headers';
import { parseDecimal, readHeader } from '../../../classify/headers.js';
import { QUOTA_PREFIXES, readReset } from '../../../classify/retry-after.js';

/** What a response says about one of the server's quotas. */
export interface QuotaReport {
  readonly name: string;
  /** Whether it counts requests, and not something like tokens. */
  readonly countsRequests: boolean;
  /** Whether it comes back bit by bit until the reset, and not all at once. */
  readonly refills: boolean;
  readonly remaining: number;
  readonly resetMs: number;
  readonly limit?: number;
  readonly windowMs?: number;
}

type Draft = Pick<QuotaReport, 'name'> & Partial<QuotaReport>;

export const MAX_QUOTAS = 8;
const MAX_HEADER_LENGTH = 2000;

/** Malformed values are left out, and so is a limit of 0, which stands for none. */
export function readQuotas(headers: unknown): QuotaReport[] {
  // A cache's copy tells of the past.
  if (headers === undefined || numberIn(headers, 'age')) return [];
  return [readIetf, readPlain, readOpenAi, readAnthropic]
    .flatMap((read) => read(headers))
    .filter(({ limit, remaining, resetMs }) => limit !== 0 && remaining !== undefined && Number.isFinite(resetMs))
    .slice(0, MAX_QUOTAS)
    .map((draft) => ({ countsRequests: true, refills: false, ...draft }) as QuotaReport);
}

/** `RateLimit: "name";r=5;t=30` with `RateLimit-Policy: "name";q=100;w=60`, or draft 7's `limit=100, remaining=5, reset=30`. */
function readIetf(headers: unknown): Draft[] {
  const text = readHeader(headers, 'ratelimit');
  if (text === undefined) return [];
  const items = parse<List>(parseList, text);
  if (!items) {
    const fields = parse<Dictionary>(parseDictionary, text);
    const field = (name: string): number | undefined => amount(fields?.get(name)?.[0]);
    return [{ name: 'ratelimit', limit: field('limit'), remaining: field('remaining'), resetMs: toMs(field('reset')) }];
  }
  const policies = parse<List>(parseList, readHeader(headers, 'ratelimit-policy'));
  const nameOf = (item: unknown): string => String(item);
  return items.flatMap(([name, parameters]) => {
    const policy = policies?.find(([other]) => nameOf(other) === nameOf(name))?.[1];
    const unit = nameOf(policy?.get('qu') ?? 'requests');
    // A limit on concurrency is for a bulkhead to keep.
    if (unit === 'concurrent-requests') return [];
    const windowMs = toMs(amount(policy?.get('w')));
    return {
      name: `ratelimit ${nameOf(name)}`,
      countsRequests: unit === 'requests',
      limit: amount(policy?.get('q')),
      remaining: amount(parameters.get('r')),
      resetMs: toMs(amount(parameters.get('t'))) ?? windowMs,
      windowMs,
    };
  });
}

/** GitHub's three headers, which many others use, and those of the early IETF drafts. */
function readPlain(headers: unknown): Draft[] {
  return QUOTA_PREFIXES.flatMap((name) => {
    const remaining = numberIn(headers, `${name}-remaining`);
    if (remaining === undefined) return [];
    const resetMs = readReset(headers, `${name}-reset`);
    return { name: `${name}-remaining`, remaining, resetMs, limit: numberIn(headers, `${name}-limit`) };
  });
}

function readOpenAi(headers: unknown): Draft[] {
  return ['requests', 'tokens'].flatMap((unit) => readBucket(headers, unit, (part) => `x-ratelimit-${part}-${unit}`));
}

function readAnthropic(headers: unknown): Draft[] {
  return ['requests', 'tokens', 'input-tokens', 'output-tokens'].flatMap((unit) =>
    readBucket(headers, unit, (part) => `anthropic-ratelimit-${unit}-${part}`),
  );
}

function readBucket(headers: unknown, unit: string, nameOf: (part: string) => string): Draft[] {
  const remaining = numberIn(headers, nameOf('remaining'));
  if (remaining === undefined) return [];
  const limit = numberIn(headers, nameOf('limit'));
  const resetMs = readReset(headers, nameOf('reset'));
  return [{ name: unit, countsRequests: unit === 'requests', refills: limit !== undefined, remaining, limit, resetMs }];
}

function parse<Parsed>(parser: (text: string) => Parsed, text: string | undefined): Parsed | undefined {
  try {
    return text === undefined || text.length > MAX_HEADER_LENGTH ? undefined : parser(text);
  } catch {
    return undefined;
  }
}

const numberIn = (headers: unknown, name: string): number | undefined => parseDecimal(readHeader(headers, name));
const amount = (value: unknown): number | undefined => (typeof value === 'number' && value >= 0 ? value : undefined);
const toMs = (seconds: number | undefined): number | undefined => (seconds === undefined ? undefined : seconds * 1000);
