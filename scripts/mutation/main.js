// npm run test:mutation -- [--sample 400] [--seed 1] [--only <pattern of paths>] [--budget <seconds of tests a mutant>]
import { mkdirSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { z } from 'zod';
import { MUTATED } from '../../test/mutation.config.js';
import { measureCoverage } from './coverage.js';
import { startHost } from './host.js';
import { filesIn, instrument, sampleOf } from './mutants.js';
import { printScores, scoreOf } from './score.js';
import { createTrial } from './trial.js';

const LOWEST_SCORE = 0.9;

const schema = z.object({
  sample: z.coerce.number().int().positive().optional(),
  seed: z.string().default('1'),
  only: z.string().default(''),
  budget: z.coerce.number().positive().default(6),
});
const options = Object.fromEntries(Object.keys(schema.shape).map((name) => [name, { type: 'string' }]));
const { sample, seed, only, budget } = schema.parse(parseArgs({ options }).values);

const { sources, mutants } = await instrument(filesIn('lib').filter((name) => MUTATED.test(name)));
const population = mutants.filter(({ file }) => new RegExp(only).test(file));
if (population.length === 0) throw new Error(`No mutated file matches --only ${only}`);

const brief = (code) => code.replace(/\s+/g, ' ').slice(0, 100);
mkdirSync('reports/mutation', { recursive: true });
const host = await startHost(sources);
try {
  const coverage = await measureCoverage(host);
  const trial = createTrial({ host, mutants, coverage, budgetMs: budget * 1000 });
  const results = [];
  // Those that need a new process go last, so that the others share one.
  const isStatic = ({ id }) => coverage.atImport.has(id);
  const chosen = sampleOf(population, sample, seed).sort((a, b) => isStatic(a) - isStatic(b));
  for (const mutant of chosen) {
    const startedAt = Date.now();
    const result = { ...mutant, ...(await trial(mutant)), ms: Date.now() - startedAt };
    results.push(result);
    const { status, file, line, original, replacement } = result;
    if (status === 'killed') continue;
    console.log(
      `${results.length}/${chosen.length} ${status} ${file}:${line} ${brief(original)} → ${brief(replacement)}`,
    );
  }
  writeFileSync('reports/mutation/results.json', JSON.stringify(results, null, 2));
  printScores(results, population);
  console.log(`${coverage.tests.length} tests, ${Math.round(process.uptime())} s`);
  process.exitCode = scoreOf(results) < LOWEST_SCORE ? 1 : 0;
} finally {
  await host.close();
}
