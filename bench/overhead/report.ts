import { factor } from '../support/format.js';
import { median } from '../support/statistics.js';
import { markdownTable } from '../support/table.js';
import type { Case } from './case.js';
import type { MemoryResult } from './memory.process.js';

/** Microseconds of CPU per call in each round, by contender. */
export type Samples = ReadonlyMap<string, readonly number[]>;

/** A table, and its rows for the table of targets. */
export interface Section {
  readonly table: string;
  readonly targets: string[][];
}

const round = (value: number): string => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const duration = (micros: number): string => (micros < 1000 ? `${round(micros)} µs` : `${round(micros / 1000)} ms`);

function judge(target: string, measured: number, limit: number, unit: string): string[] {
  return [target, `at most ${limit}${unit}`, `${round(measured)}${unit}`, measured <= limit ? 'met' : '**missed**'];
}

export function casesSection(cases: readonly Case[], samples: Samples): Section {
  const targets: string[][] = [];
  const rows = cases.flatMap(({ name, label, against }) => {
    const ours = samples.get(name) ?? [];
    const start = [label, duration(median(ours))];
    if (against.length === 0) return [start];
    return against.map((other, index) => {
      const theirs = samples.get(other.name) ?? [];
      const ratio = median(ours) / median(theirs);
      const ratios = ours.map((cost, turn) => cost / (theirs[turn] ?? NaN));
      const range = `${factor(Math.min(...ratios))} to ${factor(Math.max(...ratios))}`;
      if (other.target) targets.push(judge(`${label}, against ${other.label}`, ratio, other.target, '×'));
      return [...(index === 0 ? start : ['', '']), other.label, duration(median(theirs)), factor(ratio), range];
    });
  });
  return { table: markdownTable(['Case', 'CPU per call', 'Against', 'Its CPU', 'Ratio', 'By round'], rows), targets };
}

export function memorySection(result: MemoryResult): Section {
  const rows = [
    ['10,000', duration(result.perCallOf10k)],
    ['100,000', duration(result.perCallOf100k)],
  ];
  return {
    table: markdownTable(['Queued calls', 'Time to admit and drain one'], rows),
    targets: [
      judge('Heap per queued call', result.bytesPerQueuedCall / 1000, 1.5, ' kB'),
      judge('Cost per call of 100,000 queued against 10,000', result.perCallOf100k / result.perCallOf10k, 1.1, '×'),
      judge('Heap per partition key', result.bytesPerKey / 1000, 2.25, ' kB'),
      ...Object.entries(result.growthBytes).map(([what, bytes]) =>
        judge(`Heap growth over ten times the ${what}`, bytes / 1000, 500, ' kB'),
      ),
    ],
  };
}

export function targetsTable(targets: string[][]): string {
  return markdownTable(['Target', 'Limit', 'Measured', 'Result'], targets);
}
