import type { InheritedValues } from './scope.js';

/** How much work matters when there is no room for all of it. */
export type PriorityLevel = 'critical' | 'normal' | 'background';

/** Highest first. A level's place here is its rank in a `WaitQueue`. */
export const PRIORITIES: readonly PriorityLevel[] = ['critical', 'normal', 'background'];

/** In any letter case. */
export function toPriority(value: unknown): PriorityLevel | undefined {
  const word = typeof value === 'string' ? value.trim().toLowerCase() : undefined;
  return word === undefined ? undefined : PRIORITIES.find((level) => level === word);
}

export function priorityOf({ priority }: InheritedValues): PriorityLevel {
  return priority === 'critical' || priority === 'background' ? priority : 'normal';
}
