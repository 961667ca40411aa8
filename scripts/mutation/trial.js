import { createRanking } from './ranking.js';

const totalMs = (tests) => tests.reduce((sum, { ms }) => sum + ms, 0);

/** The likeliest killers go first, in rounds that grow. A batch is the tests of one file in one round. */
function* batchesOf(tests) {
  for (let start = 0, size = 4; start < tests.length; start += size, size *= 5) {
    const round = tests.slice(start, start + size);
    for (const file of new Set(round.map((test) => test.file))) yield round.filter((test) => test.file === file);
  }
}

/** Gives a function that tries one mutant against at most `budgetMs` of tests. Every doubt counts as a survivor. */
export function createTrial({ host, mutants, coverage: { tests, atImport }, budgetMs }) {
  const { rank, reachersOf, noteKill } = createRanking(mutants, tests);

  function run(batch, mutant) {
    const timeoutMs = Math.ceil(1500 + 4 * Math.max(...batch.map(({ ms }) => ms)));
    const job = { file: batch[0].file, testIds: batch.map(({ id }) => id), mutant: mutant?.id, timeoutMs };
    return host.run(job, timeoutMs + 4 * totalMs(batch));
  }

  async function search(mutant, chosen, isCold) {
    let hits = 0;
    for (const batch of batchesOf(chosen)) {
      const { failure, ...result } = await run(batch, mutant);
      hits += result.hits;
      if (!failure) continue;
      const killer = batch.find(({ id }) => id === failure.testId);
      const suspects = killer ? [killer] : batch;
      // It must fail again, or it was chance. A worker that has run other mutants must also pass without this one.
      if (!isCold && !failure.fatal && (await run(suspects)).failure) return { inconclusive: true };
      if (!(await run(suspects, mutant)).failure) {
        if (isCold) continue;
        return { inconclusive: true };
      }
      if (killer) noteKill(mutant, killer);
      return { failure };
    }
    return { inconclusive: hits === 0 };
  }

  /** In a process of its own, for code that runs only once. */
  async function searchCold(mutant, chosen) {
    await host.stop();
    return search(mutant, chosen, true).finally(host.stop);
  }

  return async (mutant) => {
    const isStatic = atImport.has(mutant.id);
    const candidates = isStatic ? tests : reachersOf(mutant);
    if (candidates.length === 0) return { status: 'uncovered' };
    let spentMs = 0;
    const chosen = rank(mutant, candidates).filter(({ ms }) => spentMs < budgetMs && (spentMs += ms));
    let result = isStatic ? { inconclusive: true } : await search(mutant, chosen, false);
    if (result.inconclusive) result = await searchCold(mutant, chosen);
    if (result.failure) return { status: 'killed', reason: result.failure.reason };
    return { status: chosen.length < candidates.length ? 'outlasted' : 'survived' };
  };
}
