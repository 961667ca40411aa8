import { factor, percent } from '../support/format.js';
import { mean } from '../support/statistics.js';
import { markdownTable } from '../support/table.js';
import { worldOf } from './generate.js';
import { harmOf } from './play.js';
import type { Result } from './threads.js';
import { hasLoop, type World } from './world.js';

const WORST_SHOWN = 10;

const countsRefused = ({ capacity }: World): boolean =>
  capacity.kind === 'quota' && capacity.countsRefused && capacity.window !== 'fixed';

const GROUPS: Record<string, (world: World) => boolean> = {
  All: () => true,
  'No fault, and an unlimited server': ({ faults, capacity }) => faults.length === 0 && capacity.kind === 'unlimited',
  'A fault, and an unlimited server': ({ faults, capacity }) => faults.length > 0 && capacity.kind === 'unlimited',
  'A server that queues': ({ capacity }) => capacity.kind === 'queue',
  'A cap on concurrency': ({ capacity }) => capacity.kind === 'cap',
  'A quota': (world) => world.capacity.kind === 'quota' && !countsRefused(world),
  'A quota that refused requests use up': countsRefused,
  'Any of these, with a loop': hasLoop,
};

function rowOf(label: string, results: readonly Result[]): string[] {
  const share = (isSo: (result: Result) => boolean): string => percent(results.filter(isSo).length / results.length);
  return [
    label,
    String(results.length),
    percent(mean(results.map(({ lost }) => lost))),
    percent(mean(results.map(({ lostBare }) => lostBare))),
    share((result) => harmOf(result) < -0.02),
    share((result) => harmOf(result) > 0.02),
    share((result) => harmOf(result) > 0.05),
    share(({ atEnd }) => harmOf(atEnd) > 0.05),
  ];
}

export function reportOf(results: readonly Result[]): string {
  const groups = Object.entries(GROUPS)
    .map(([label, includes]) => ({ label, its: results.filter(({ seed }) => includes(worldOf(seed))) }))
    .filter(({ its }) => its.length > 0);
  const worst = results.toSorted((one, other) => harmOf(other) - harmOf(one)).slice(0, WORST_SHOWN);
  return [
    markdownTable(
      ['Worlds', 'Count', 'Lost', 'Lost bare', '2 points better', '2 worse', '5 worse', '5 worse at the end'],
      groups.map(({ label, its }) => rowOf(label, its)),
    ),
    markdownTable(
      ['Worst seeds', 'Lost', 'Lost bare', 'Load'],
      worst.map(({ seed, lost, lostBare, load }) => [String(seed), percent(lost), percent(lostBare), factor(load)]),
    ),
  ].join('\n\n');
}
