import { clamp } from '../../support/clamp.js';
import type { Latency } from '../view.js';

const LEAST_MS = 0.1;
/** A bucket is 9% wide, so its middle is within 5% of anything in it. */
const PER_DOUBLING = 8;
/** Up to about an hour. */
const BUCKETS = 202;

/** Durations, in a fixed space however many there are. */
export class Histogram {
  private readonly counts = new Uint32Array(BUCKETS);
  private total = 0;

  record(ms: number): void {
    this.counts[clamp(Math.round(Math.log2(ms / LEAST_MS) * PER_DOUBLING), 0, BUCKETS - 1)]!++;
    this.total++;
  }

  add(other: Histogram): this {
    if (other.total === 0) return this;
    for (let bucket = 0; bucket < BUCKETS; bucket++) this.counts[bucket]! += other.counts[bucket]!;
    this.total += other.total;
    return this;
  }

  /** Each bucket that is not empty, and then its count. */
  toBuckets(): number[] {
    const buckets: number[] = [];
    this.counts.forEach((count, bucket) => count > 0 && buckets.push(bucket, count));
    return buckets;
  }

  addBuckets(buckets: readonly number[]): this {
    for (let at = 0; at < buckets.length; at += 2) {
      this.counts[buckets[at]!]! += buckets[at + 1]!;
      this.total += buckets[at + 1]!;
    }
    return this;
  }

  latency(): Latency {
    return this.total === 0 ? {} : { p50: this.quantile(0.5), p99: this.quantile(0.99) };
  }

  private quantile(fraction: number): number {
    let left = Math.ceil(this.total * fraction);
    const bucket = this.counts.findIndex((count) => (left -= count) <= 0);
    return Number((LEAST_MS * 2 ** (bucket / PER_DOUBLING)).toPrecision(3));
  }
}
