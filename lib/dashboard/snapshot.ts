import type { DependencySnapshot } from '../registry/policy-types.js';

export interface Opened {
  readonly by: 'failures' | 'operator' | 'fleet';
  readonly agoMs: number;
  readonly calls?: number;
  readonly failures?: number;
  readonly lastError?: {
    readonly kind: string;
    readonly name?: string;
    readonly code?: string | number;
    readonly status?: number;
  };
  readonly probeInMs?: number;
}

/** What the page reads of a dependency. */
export type Snapshot = DependencySnapshot & {
  readonly mode?: 'enforce' | 'observe' | 'off';
  readonly breaker: { readonly opened?: Opened };
  readonly recent?: Readonly<Record<string, number>>;
};

/** The bulkhead's load, with that of all the partitions. */
export function slotsOf({ bulkhead, partitions }: Snapshot): { active: number; queued: number } {
  return { active: bulkhead.active + (partitions?.active ?? 0), queued: bulkhead.queued + (partitions?.queued ?? 0) };
}
