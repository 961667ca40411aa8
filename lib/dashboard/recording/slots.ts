import type { DependencySnapshot } from '../../registry/policy-types.js';

/** The bulkhead's load, with that of all the partitions. */
export function slotsOf({ bulkhead, partitions }: DependencySnapshot): { active: number; queued: number } {
  return { active: bulkhead.active + (partitions?.active ?? 0), queued: bulkhead.queued + (partitions?.queued ?? 0) };
}
