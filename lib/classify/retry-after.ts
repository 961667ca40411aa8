import { parseDecimal, readHeader } from './headers.js';

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];

// The three forms of RFC 9110 §5.6.7. `Date.parse` reads the last as local time, and takes "-1" for a date.
const DATE_FORMS = [
  /^[a-z]{3}, (?<day>\d\d) (?<month>[a-z]{3}) (?<year>\d{4}) (?<time>\d\d:\d\d:\d\d) GMT$/i,
  /^[a-z]{6,9}, (?<day>\d\d)-(?<month>[a-z]{3})-(?<year>\d\d) (?<time>\d\d:\d\d:\d\d) GMT$/i,
  /^[a-z]{3} (?<month>[a-z]{3}) {1,2}(?<day>\d\d?) (?<time>\d\d:\d\d:\d\d) (?<year>\d{4})$/i,
];

const MS_HEADERS = ['retry-after-ms', 'x-ms-retry-after-ms', 'x-amz-retry-after'];

/** Those of GitHub's three headers, which many others use, and of the early IETF drafts. */
export const QUOTA_PREFIXES = ['x-ratelimit', 'x-rate-limit', 'ratelimit'];

/** A reset above these is a time since the epoch, in seconds or in milliseconds. */
const EPOCH_SECONDS = 1e9;
const EPOCH_MS = 1e12;

const GO_DURATION = /^(?=.)(?:([\d.]{1,20})h)?(?:([\d.]{1,20})m)?(?:([\d.]{1,20})s)?(?:([\d.]{1,20})ms)?$/;
const GO_UNITS_MS = [3_600_000, 60_000, 1000, 1];

/** The wait a response asks for, in milliseconds. `wallNow` is the time since the epoch. */
export function readRetryAfterMs(headers: unknown, wallNow: number = Date.now()): number | undefined {
  const ms = parseDecimal(MS_HEADERS.map((name) => readHeader(headers, name)).find(Boolean));
  if (ms !== undefined) return ms;
  const text = readHeader(headers, 'retry-after') ?? '';
  const seconds = parseDecimal(text);
  if (seconds !== undefined) return seconds * 1000;
  const date = parseHttpDate(text, wallNow);
  return Number.isNaN(date) ? undefined : Math.max(0, date - serverTimeOf(headers, wallNow));
}

/** The time until a quota comes back, if the response says that nothing is left of it. */
export function readSpentQuotaMs(headers: unknown): number | undefined {
  const spent = QUOTA_PREFIXES.find((prefix) => parseDecimal(readHeader(headers, `${prefix}-remaining`)) === 0);
  const ms = spent && readReset(headers, `${spent}-reset`);
  return Number.isFinite(ms) ? (ms as number) : undefined;
}

/** Seconds from now, a time since the epoch, a duration such as `6m0s`, or an RFC 3339 time. */
export function readReset(headers: unknown, name: string): number | undefined {
  const text = readHeader(headers, name) ?? '';
  const until = (time: number): number => Math.max(0, time - serverTimeOf(headers));
  const number = parseDecimal(text);
  if (number !== undefined)
    return number < EPOCH_SECONDS ? number * 1000 : until(number < EPOCH_MS ? number * 1000 : number);
  if (/^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/i.test(text)) return until(Date.parse(text));
  const parts = GO_DURATION.exec(text);
  return parts ? GO_UNITS_MS.reduce((sum, unitMs, at) => sum + Number(parts[at + 1] ?? 0) * unitMs, 0) : undefined;
}

/** The value of a `Retry-After` header: whole seconds, and never 0, which would invite a retry at once. */
export function formatRetryAfter(ms: number): string {
  return String(Math.max(1, Math.ceil(ms / 1000)));
}

/** The time on the server's clock, which may be far from ours. It is cut to the second, so a wait errs on the long side. */
function serverTimeOf(headers: unknown, wallNow: number = Date.now()): number {
  const date = parseHttpDate(readHeader(headers, 'date') ?? '', wallNow);
  return Number.isNaN(date) ? wallNow : date;
}

function parseHttpDate(text: string, wallNow: number): number {
  const parts = DATE_FORMS.map((form) => form.exec(text)?.groups).find(Boolean);
  if (!parts) return NaN;
  const { day, month, year, time } = parts as Record<'day' | 'month' | 'year' | 'time', string>;
  const latestYear = new Date(wallNow).getUTCFullYear() + 50;
  const fullYear = year.length === 4 ? year : latestYear - ((latestYear - Number(year)) % 100);
  const monthNumber = String(MONTHS.indexOf(month.toLowerCase()) + 1);
  return Date.parse(`${fullYear}-${monthNumber.padStart(2, '0')}-${day.padStart(2, '0')}T${time}Z`);
}
