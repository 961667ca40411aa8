import { Chance } from '../support/chance.js';
import type { Family, Fault, Sizes } from './fault.js';

/** A fault, its sizes and its luck, all of which follow from the seed. */
export interface Case {
  readonly sizes: Sizes;
  readonly fault: Fault;
  readonly chance: Chance;
}

/** Each of the three ways to set a deadline, with one replica and with many. */
export const CASES_PER_FAMILY = 6;

/** The cases take one rate from each sixth of the family's range. */
export function casesOf(family: Family, seed: number): Case[] {
  const firstBand = Math.floor(new Chance(`${seed} ${family.name}`).uniform() * CASES_PER_FAMILY);
  return Array.from({ length: CASES_PER_FAMILY }, (_, index) => {
    const chance = new Chance(`${seed} ${family.name} ${index}`);
    const position = (((firstBand + index) % CASES_PER_FAMILY) + chance.uniform()) / CASES_PER_FAMILY;
    const { rates = [1, 2000], replicas = index % 2 === 0 ? [1, 1] : [2, 50] } = family;
    const sizes = {
      rate: Math.round(chance.between(...rates, position)),
      replicas: Math.round(chance.between(...replicas)),
      ...timesOf(index, chance),
    };
    return { sizes, fault: family.create(sizes, chance), chance };
  });
}

function timesOf(index: number, chance: Chance): Omit<Sizes, 'rate' | 'replicas'> {
  if (index % 3 === 0) {
    const attemptMs = Math.round(chance.between(250, 2000));
    const callMs = Math.round(attemptMs * chance.between(2, 4));
    return { timeouts: { callMs, attemptMs }, patienceMs: callMs, usefulMs: attemptMs };
  }
  const isTold = index % 3 === 1;
  const callMs = Math.round(isTold ? chance.between(400, 3000) : chance.between(2000, 4000));
  return { timeouts: isTold ? { callMs } : {}, patienceMs: callMs, usefulMs: callMs };
}

export function describeSizes({ rate, replicas, timeouts: { callMs, attemptMs } }: Sizes): string {
  const deadline = callMs ? `${callMs} ms${attemptMs ? `, ${attemptMs} an attempt` : ''}` : 'no deadline';
  return `${rate}/s, ${replicas} ${replicas === 1 ? 'replica' : 'replicas'}, ${deadline}`;
}
