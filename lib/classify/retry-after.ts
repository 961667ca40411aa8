import { parseDecimal, readHeader } from './headers.js';

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];

// The three forms of RFC 9110 §5.6.7. `Date.parse` reads the last as local time, and takes "-1" for a date.
const DATE_FORMS = [
  /^[a-z]{3}, (?<day>\d\d) (?<month>[a-z]{3}) (?<year>\d{4}) (?<time>\d\d:\d\d:\d\d) GMT$/i,
  /^[a-z]{6,9}, (?<day>\d\d)-(?<month>[a-z]{3})-(?<year>\d\d) (?<time>\d\d:\d\d:\d\d) GMT$/i,
  /^[a-z]{3} (?<month>[a-z]{3}) {1,2}(?<day>\d\d?) (?<time>\d\d:\d\d:\d\d) (?<year>\d{4})$/i,
];

/** The wait a response asks for, in milliseconds. `wallNow` is the time since the epoch. */
export function readRetryAfterMs(headers: unknown, wallNow: number = Date.now()): number | undefined {
  const ms = parseDecimal(readHeader(headers, 'retry-after-ms') ?? readHeader(headers, 'x-amz-retry-after'));
  if (ms !== undefined) return ms;
  const text = readHeader(headers, 'retry-after') ?? '';
  const seconds = parseDecimal(text);
  if (seconds !== undefined) return seconds * 1000;
  const date = parseHttpDate(text, wallNow);
  return Number.isNaN(date) ? undefined : Math.max(0, date - serverTimeOf(headers, wallNow));
}

/** The value of a `Retry-After` header: whole seconds, and never 0, which would invite a retry at once. */
export function formatRetryAfter(ms: number): string {
  return String(Math.max(1, Math.ceil(ms / 1000)));
}

/** The time on the server's clock, which may be far from ours. It is cut to the second, so a wait errs on the long side. */
export function serverTimeOf(headers: unknown, wallNow: number = Date.now()): number {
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
