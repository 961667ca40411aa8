import { hardwareLine } from '../support/hardware.js';
import { readArguments } from './arguments.js';
import type { Case } from './case.js';
import { contendersOf } from './cases/index.js';
import { measureIn } from './child.js';
import type { MemoryResult } from './memory.process.js';
import { casesSection, memorySection, type Samples, type Section, targetsTable } from './report.js';

const { tables, memory, rounds, scale } = readArguments();
const targets: string[][] = [];

function canRun({ label, unavailable }: Case): boolean {
  const reason = unavailable?.();
  if (reason) console.log(`\nNot measured, since ${reason}: ${label}.`);
  return !reason;
}

/** The contenders take turns, so that a change in the machine's speed falls on them all. */
async function measure(cases: readonly Case[]): Promise<Samples> {
  const samples = new Map(contendersOf(cases).map(({ name }) => [name, [] as number[]]));
  for (let round = 1; round <= rounds; round++) {
    for (const [name, taken] of samples) {
      const micros = await measureIn<number>('measure.process.js', name, `${scale}`);
      taken.push(micros);
      console.error(`Round ${round} of ${rounds}: ${name}, ${micros.toFixed(2)} µs`);
    }
  }
  return samples;
}

function print(section: Section): void {
  console.log(`\n${section.table}`);
  targets.push(...section.targets);
}

console.log(hardwareLine());
for (const table of tables) {
  const cases = table.filter(canRun);
  if (cases.length > 0) print(casesSection(cases, await measure(cases)));
}
if (memory) print(memorySection(await measureIn<MemoryResult>('memory.process.js')));
if (targets.length > 0) console.log(`\n${targetsTable(targets)}`);
