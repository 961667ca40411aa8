import { availableParallelism } from 'node:os';
import { inspect, parseArgs } from 'node:util';
import { percent, seconds } from '../support/format.js';
import { save } from '../support/save.js';
import { worldOf } from './generate.js';
import { scoreOf } from './play.js';
import { reportOf } from './report.js';
import { shrink } from './shrink.js';
import { playAll } from './threads.js';

const USAGE = `Usage: npm run bench:worlds -- [--from N] [--count N] [--threads N] [--shrink SEED]

  --from N       The seed of the first world. Default: 1.
  --count N      How many worlds to play. Default: 2000.
  --threads N    Default: one for each core.
  --shrink SEED  Prints the simplest world that does most of that one's harm.`;

function readNumbers(): Partial<Record<'from' | 'count' | 'threads' | 'shrink', number>> {
  try {
    const text = { type: 'string' } as const;
    const options = { from: text, count: text, threads: text, shrink: text, help: { type: 'boolean' } } as const;
    const { help, ...given } = parseArgs({ options }).values;
    if (help) {
      console.log(USAGE);
      process.exit(0);
    }
    for (const [name, value] of Object.entries(given))
      if (!/^[1-9]\d{0,8}$/.test(value)) throw new Error(`--${name} takes a whole number from 1 to 999999999.`);
    return Object.fromEntries(Object.entries(given).map(([name, value]) => [name, Number(value)]));
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}

const { from = 1, count = 2000, threads = availableParallelism(), shrink: seed } = readNumbers();

if (seed === undefined) {
  const seeds = Array.from({ length: count }, (_, index) => from + index);
  const report = `Seeds ${from} to ${from + count - 1}.\n\n${reportOf(await playAll(seeds, threads))}\n`;
  console.log(`\n${report}`);
  await save('reports', 'worlds.md', report);
} else {
  const world = await shrink(worldOf(seed));
  const { lost, lostBare } = await scoreOf(world);
  console.log(`${inspect(world, { depth: null })}\nLost ${percent(lost)}, and a bare timeout ${percent(lostBare)}.`);
}
console.error(`Took ${seconds(performance.now(), 0)}.`);
