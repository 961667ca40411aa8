import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { filesIn, hashOf } from './mutants.js';

const CACHE = 'reports/mutation/coverage.json';

async function measure(host, file) {
  const run = (job) => host.run({ file, timeoutMs: 30_000, ...job }, 300_000);
  const result = await run({ measure: true });
  // A file that cannot be loaded twice in one process would seem to kill every mutant.
  return { ...result, failure: result.failure ?? (await run({ testIds: ['none'] })).failure };
}

/** Runs each test file without a mutant, unless nothing has changed, and notes what each test reaches. */
export async function measureCoverage(host) {
  const shared = [...filesIn('lib'), ...filesIn('test/support')];
  const sharedHash = hashOf(...shared.map((name) => readFileSync(name, 'utf8')));
  const cache = existsSync(CACHE) ? JSON.parse(readFileSync(CACHE, 'utf8')) : {};
  const tests = [];
  const atImport = new Set();
  const failures = [];

  for (const file of host.testFiles) {
    const source = readFileSync(file, 'utf8');
    const hash = hashOf(sharedHash, source);
    if (cache[file]?.hash !== hash || cache[file].failure) {
      console.log(`Measuring ${file}`);
      const result = await measure(host, file);
      // An earlier file may have left something behind.
      cache[file] = { hash, ...(result.failure ? await host.stop().then(() => measure(host, file)) : result) };
    }
    const { failure, passed = [], reached } = cache[file];
    if (failure) failures.push(`${file}: ${failure.reason}`);
    for (const id of reached?.module ?? []) atImport.add(id);
    for (const test of passed)
      tests.push({ ...test, file, source, reached: new Set([...test.reached, ...reached.file]) });
  }
  writeFileSync(CACHE, JSON.stringify(cache));
  if (failures.length > 0) throw new Error(`Tests fail without a mutant:\n${failures.join('\n')}`);
  return { tests, atImport };
}
