import { hardwareLine } from '../support/hardware.js';
import { median } from '../support/statistics.js';
import { markdownTable } from '../support/table.js';
import { measureIn } from './child.js';
import { type ContenderName, CONTENDERS } from './contenders.js';
import type { MemoryResult } from './memory.process.js';
import { measureRoute, type RouteRates } from './route-load.js';

const ROUNDS = 3;
/** What "the same cost" and "flat" allow for noise. */
const SAME_COST_RATIO = 1.1;
const FLAT_HEAP_KB = 100;

const targets: string[][] = [];

function judge(target: string, measured: number, limit: number, unit: string): void {
  const show = (value: number): string => `${Number(value.toPrecision(3))}${unit}`;
  targets.push([target, `at most ${show(limit)}`, show(measured), measured <= limit ? 'met' : '**missed**']);
}

function print(header: string[], rows: string[][]): void {
  console.log(`\n${markdownTable(header, rows)}`);
}

async function calls(): Promise<void> {
  const samples = new Map(Object.keys(CONTENDERS).map((name) => [name, [] as number[]]));
  for (let round = 1; round <= ROUNDS; round++) {
    console.error(`Time per call: round ${round} of ${ROUNDS}`);
    for (const [name, taken] of samples) taken.push(await measureIn<number>('call.process.js', name));
  }
  const time = (name: ContenderName): number => median(samples.get(name) ?? []);
  const row = (label: string, suffix: '' | ', traced' | ', waiting' | ', open'): string[] => [
    label,
    ...(['ours', 'opossum', 'cockatiel'] as const).map((library) => time(`${library}${suffix}`).toFixed(2)),
  ];
  print(
    ['µs per call', 'Ours', 'opossum', 'cockatiel'],
    [
      row('All policies', ''),
      row('All policies, in an app that already uses `AsyncLocalStorage`', ', traced'),
      row('All policies, 50 calls at once that each wait a turn', ', waiting'),
      row('Open circuit', ', open'),
      ...(['@Deadline', '@Retry', '@CircuitBreaker', '@Bulkhead'] as const).map((decorator) => [
        `\`${decorator}\` alone`,
        time(`ours, ${decorator}`).toFixed(2),
      ]),
      ['All policies, Observable method', time('ours, Observable').toFixed(2)],
      ['No protection', time('bare').toFixed(2)],
    ],
  );
  judge('Time per call against opossum', time('ours') / time('opossum'), 2, '×');
  judge('Time per call against cockatiel', time('ours') / time('cockatiel'), 0.2, '×');
}

async function memory(): Promise<void> {
  console.error('Queue and heap');
  const result = await measureIn<MemoryResult>('memory.process.js');
  print(
    ['Queued calls', 'µs to admit and drain one'],
    [
      ['10,000', result.perCallOf10k.toFixed(2)],
      ['100,000', result.perCallOf100k.toFixed(2)],
    ],
  );
  judge('Heap per queued call', result.bytesPerQueuedCall / 1000, 1.5, ' kB');
  judge(
    'Cost per call of 100,000 queued against 10,000',
    result.perCallOf100k / result.perCallOf10k,
    SAME_COST_RATIO,
    '×',
  );
  judge('Heap growth over a million calls', result.growthOverMillionBytes / 1000, FLAT_HEAP_KB, ' kB');
}

async function routes(): Promise<void> {
  const rows = [];
  for (const platform of ['Express', 'Fastify']) {
    console.error(`An undecorated route on ${platform}`);
    const rounds = await measureRoute(platform);
    const costs = (variant: keyof RouteRates): number[] =>
      rounds.map((rates) => 100 * (1 - rates[variant] / rates.without));
    const describe = (percents: number[]): string =>
      `${median(percents).toFixed(1)}% (${Math.min(...percents).toFixed(0)} to ${Math.max(...percents).toFixed(0)})`;
    const without = median(rounds.map((rates) => rates.without)).toFixed(0);
    rows.push([platform, without, describe(costs('with')), describe(costs('context'))]);
    judge(`Cost to an undecorated route, ${platform}`, median(costs('with')), 5, '%');
  }
  print(
    ['Route', 'Requests per second, without the module', 'Cost of the module', 'Cost of a bare `AsyncLocalStorage`'],
    rows,
  );
}

const PARTS: Record<string, () => Promise<void>> = { calls, memory, routes };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = chosen.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) throw new Error(`There is no part "${unknown}". Use any of: ${Object.keys(PARTS).join(', ')}.`);

console.log(hardwareLine());
for (const name of chosen) await PARTS[name]?.();
print(['Target', 'Limit', 'Measured', 'Result'], targets);
