/** An origin, a database or a broker that was called with no protection. */
export interface UnprotectedTarget {
  readonly kind: 'origin' | 'database' | 'broker';
  /**
   * Such as `https://api.example.com` or `postgres://db:5432`, or `postgres` alone where the address is not known. It
   * holds no path, query or credential. `(others)` sums up the targets beyond the first 200 of a kind.
   */
  readonly target: string;
  /** The calls that were made outside every protected call. */
  readonly outside: number;
  /** Those that were made inside one, but with no deadline. */
  readonly noDeadline: number;
}

export type TargetKind = UnprotectedTarget['kind'];

/** What a call lacked. */
export type Gap = 'outside' | 'noDeadline';

/** For each kind, so that the origins of webhooks cannot crowd out a database. */
export const MAX_TARGETS = 200;
export const OTHER_TARGETS = '(others)';

const totalOf = ({ outside, noDeadline }: UnprotectedTarget): number => outside + noDeadline;

/** Counts one application's unprotected calls. */
export class Coverage {
  /** Its application has shut down. What was counted can still be read. */
  isClosed = false;
  /** The port of the application's own HTTP server, while that listens. */
  ownPort: (() => number | undefined) | undefined = undefined;

  private readonly counts: Record<TargetKind, Map<string, Record<Gap, number>>> = {
    origin: new Map(),
    database: new Map(),
    broker: new Map(),
  };

  add(kind: TargetKind, target: string, gap: Gap): void {
    const targets = this.counts[kind];
    const known = targets.get(target);
    if (known) known[gap]++;
    else if (targets.size < MAX_TARGETS || target === OTHER_TARGETS)
      targets.set(target, { outside: 0, noDeadline: 0, [gap]: 1 });
    else this.add(kind, OTHER_TARGETS, gap);
  }

  close(): void {
    this.isClosed = true;
    this.ownPort = undefined;
  }

  /** The most called first. */
  list(): UnprotectedTarget[] {
    return Object.entries(this.counts)
      .flatMap(([kind, targets]) =>
        [...targets].map(([target, counts]) => ({ kind: kind as TargetKind, target, ...counts })),
      )
      .sort((one, other) => totalOf(other) - totalOf(one));
  }
}
