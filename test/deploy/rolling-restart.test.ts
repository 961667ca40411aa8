import { beforeAll, describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { buildProgram } from '../support/build.js';
import { type Plan, rollOut, summaryOf } from './rig/rollout.js';
import { assertNothingDoneTwice, assertNothingLost } from './rig/verdicts.js';

describe.runIf(hasRedis)('replicas that are restarted in turn behind a proxy', { timeout: 300_000 }, () => {
  let script: string;

  beforeAll(async () => {
    const built = await buildProgram('test/deploy/rig/replica.ts');
    script = built.script;
    return built.remove;
  }, 180_000);

  async function run(plan: Omit<Plan, 'script' | 'redis'>, annotate: (note: string) => unknown) {
    const { port } = await startRedis();
    const report = await rollOut({ script, redis: { host: '127.0.0.1', port }, ...plan }, afterTest);
    // `--reporter=verbose` shows it.
    await annotate(summaryOf(report));
    return report;
  }

  it.for(['express', 'fastify'])('fail no request and do no write twice, on %s', async (platform, { annotate }) => {
    assertNothingLost(await run({ platforms: [platform, platform, platform], signal: 'SIGTERM' }, annotate));
  });

  it('do no write twice after a kill -9, when the clients send their keys again', async ({ annotate }) => {
    const platforms = ['express', 'fastify', 'express'];
    assertNothingDoneTwice(await run({ platforms, signal: 'SIGKILL', lockMs: 2000 }, annotate));
  });

  it('do fail requests without enableShutdownHooks(), so the proof can fail', async ({ annotate }) => {
    const report = await run({ platforms: ['express'], signal: 'SIGTERM', hasHooks: false, lockMs: 1000 }, annotate);
    expect(() => assertNothingLost(report)).toThrow('no request fails during the restarts');
  });
});
