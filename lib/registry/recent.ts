const BUCKETS = 6;
const BUCKET_MS = 10_000;

export type Counts = Record<string, number>;

export function addTo(counts: Counts, kind: string, count: number): void {
  counts[kind] = (counts[kind] ?? 0) + count;
}

/** Counts by kind over the last minute. */
export class RecentCounts {
  private buckets: { readonly startedAt: number; readonly counts: Counts }[] = [];

  add(kind: string, now: number): void {
    let bucket = this.buckets.at(-1);
    if (!bucket || now - bucket.startedAt >= BUCKET_MS) {
      bucket = { startedAt: now, counts: {} };
      this.buckets = [...this.buckets.slice(1 - BUCKETS), bucket];
    }
    addTo(bucket.counts, kind, 1);
  }

  /** `undefined` if there are none. */
  read(now: number): Counts | undefined {
    const recent = this.buckets.filter(({ startedAt }) => now - startedAt < BUCKETS * BUCKET_MS);
    if (recent.length === 0) return undefined;
    const total: Counts = {};
    for (const { counts } of recent) for (const [kind, count] of Object.entries(counts)) addTo(total, kind, count);
    return total;
  }
}
