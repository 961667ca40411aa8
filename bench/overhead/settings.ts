/** What every contender is given. */
export const TIMEOUT_MS = 10_000;
export const LIMIT = 100;
export const AT_ONCE = 50;
export const LOOPBACK = '127.0.0.1';

/** A list of records that takes about `bytes` as JSON. */
export function documentOf(bytes: number): { items: object[] } {
  const item = (index: number): object => ({ id: 100_000 + index, name: 'x'.repeat(50), price: 12.5, stocked: true });
  return { items: Array.from({ length: bytes / 100 }, (_, index) => item(index)) };
}

export const SIZES = [
  { name: '1kb', label: '1 kB', bytes: 1000 },
  { name: '1mb', label: '1 MB', bytes: 1_000_000 },
] as const;
