import { createRanking } from './ranking.js';

const totalMs = (tests) => tests.reduce((sum, { ms }) => sum + ms, 0);

/** About what a new process takes to load the imports of one more test file. */
const COLD_FILE_MS = 300;

function within(budgetMs, tests, fileMs) {
  const files = new Set();
  let leftMs = budgetMs;
  return tests.filter(({ file, ms }, at) => {
    const costMs = ms + (files.has(file) ? 0 : fileMs);
    if (at > 0 && costMs > leftMs) return false;
    leftMs -= costMs;
    return files.add(file);
  });
}

/** The likeliest killers go first, in rounds that grow. A batch is the tests of one file in one round. */
function* batchesOf(tests) {
  for (let start = 0, size = 8; start < tests.length; start += size, size *= 5) {
    const round = tests.slice(start, start + size);
    for (const file of new Set(round.map((test) => test.file))) yield round.filter((test) => test.file === file);
  }
}

/** Gives a function that tries one mutant against `budgetMs` of tests. Every doubt counts as a survivor. */
export function createTrial({ host, mutants, coverage: { tests, atImport }, budgetMs }) {
  const { rank, reachersOf, noteKill } = createRanking(mutants, tests);

  function run(batch, mutant) {
    const timeoutMs = Math.ceil(1500 + 4 * Math.max(...batch.map(({ ms }) => ms)));
    const job = { file: batch[0].file, testIds: batch.map(({ id }) => id), mutant: mutant?.id, timeoutMs };
    return host.run(job, timeoutMs + 4 * totalMs(batch));
  }

  /** A kill is tests that fail twice with the mutant, and pass without it. */
  async function search(mutant, chosen, beforeControl) {
    let hits = 0;
    const batches = [...batchesOf(chosen)];
    for (let batch; (batch = batches.shift());) {
      const { failure, ...result } = await run(batch, mutant);
      hits += result.hits ?? 0;
      if (!failure) continue;
      const killer = batch.find(({ id }) => id === failure.testId);
      const suspects = killer ? [killer] : batch;
      if (!(await run(suspects, mutant)).failure) {
        // A failure ends its batch, so the other tests may not have run.
        if (killer && batch.length > 1) batches.unshift(batch.filter((test) => test !== killer));
        continue;
      }
      await beforeControl?.();
      if ((await run(suspects)).failure) return { isSpoilt: true };
      if (killer) noteKill(mutant, killer);
      return { killedBy: `${batch[0].file}: ${failure.reason}` };
    }
    return { wasNotReached: hits === 0 };
  }

  /** In a process of its own: for code that runs only once, and for a mutant that spoils its process. */
  async function searchCold(mutant, chosen) {
    await host.stop();
    const result = await search(mutant, chosen, host.stop);
    if (!result.killedBy) await host.stop();
    return result;
  }

  async function tryAgainst(candidates, mutant, how) {
    const chosen = within(budgetMs, rank(mutant, candidates), how === searchCold ? COLD_FILE_MS : 0);
    const { killedBy, ...doubts } = await how(mutant, chosen);
    const survival = chosen.length < candidates.length ? 'outlasted' : 'survived';
    return { status: killedBy ? 'killed' : survival, killedBy, ...doubts };
  }

  return async (mutant) => {
    if (atImport.has(mutant.id)) return tryAgainst(tests, mutant, searchCold);
    const reachers = reachersOf(mutant);
    if (reachers.length === 0) return { status: 'uncovered' };
    const warm = await tryAgainst(reachers, mutant, search);
    // Code that runs once in a process was reached by whichever test came first, and any other may depend on it.
    if (warm.wasNotReached) return tryAgainst(tests, mutant, searchCold);
    return warm.isSpoilt ? tryAgainst(reachers, mutant, searchCold) : warm;
  };
}
