import { readArguments } from '../support/arguments.js';
import { milliseconds, percent } from '../support/format.js';
import { hardwareLine } from '../support/hardware.js';
import { save, saveChart } from '../support/save.js';
import { markdownTable } from '../support/table.js';
import { type Case, GROUPS } from './cases.js';
import { shedChart } from './chart.js';
import { play, type Result } from './run.js';

const HEADER = ['Load', 'Server', 'Goodput', 'Critical served', 'From the start', 'p99', 'Refused'];

const { chosen, seed, updateDocs } = readArguments('bench:shed', 'group', GROUPS);

const cellsOf = (row: Case & Result): string[] => [
  row.title,
  `${row.platform}, ${row.contender}`,
  ...[row.goodput, row.critical, row.criticalFromStart].map((share) => percent(share)),
  Number.isNaN(row.p99Ms) ? '' : milliseconds(row.p99Ms),
  percent(row.refused),
];

const rows: (Case & Result)[] = [];
for (const one of chosen.flatMap(({ cases }) => cases)) {
  rows.push({ ...one, ...(await play(one, seed)) });
  console.error(cellsOf(rows.at(-1)!).join(' | '));
}
const report = `Seed ${seed}. ${hardwareLine()}.\n\n${markdownTable(HEADER, rows.map(cellsOf))}\n`;
console.log(`\n${report}`);
await save('reports', 'shed.md', report);
if (['fastify', 'peers'].every((group) => chosen.some(({ name }) => name === group)))
  await saveChart('shed.svg', shedChart(rows.filter(({ platform }) => platform === 'fastify')), updateDocs);
