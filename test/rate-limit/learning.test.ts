import { channel } from 'node:diagnostics_channel';
import { describe, expect, it, vi } from 'vitest';
import { subject } from '../support/subject.js';
import { advance, errorOf, never, settle, sleep, times, track } from '../support/time.js';
import { type QuotaModel, quotaServer } from './quota-servers.js';

/** Sockets cannot run on a fake clock, so this tells the library of a request as undici does. */
async function exchange(respond: () => { status: number; headers: string[] }, thereMs = 0, backMs = 0) {
  const request = { method: 'GET', origin: 'http://vendor', path: '/', headers: [] };
  channel('undici:request:create').publish({ request });
  if (thereMs) await sleep(thereMs);
  const { status, headers } = respond();
  const tookMs = status === 200 ? backMs : thereMs;
  if (tookMs) await sleep(tookMs);
  channel('undici:request:headers').publish({ request, response: { statusCode: status, headers } });
  return status;
}

const reply = (status: number, headers: Record<string, string | number>) => () =>
  exchange(() => ({ status, headers: Object.entries(headers).flat().map(String) }));

interface Run extends QuotaModel {
  latencyMs?: number;
  windows?: number;
  hasCost?: boolean;
}

/** 200 callers each ask again as soon as they have an answer. */
async function saturate({ latencyMs = 20, windows = 20, hasCost, ...model }: Run) {
  const sizes = new WeakMap<object, number>();
  const cost = hasCost ? (work: object) => sizes.get(work)! : undefined;
  const { call } = await subject('promise', { rateLimit: { cost, maxWaitMs: 100 * model.windowMs } });
  vi.setSystemTime(Date.UTC(2027, 0, 1, 0, 0, 0, 300));
  const { tally, respond } = quotaServer(model);
  let seed = 1;
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const caller = async () => {
    for (;;) {
      const size = model.unit === 'tokens' ? Math.ceil(200 + 1600 * random()) : 1;
      const work = () =>
        exchange(() => respond(size), 2 + Math.round(8 * random()), Math.round(latencyMs * (0.5 + random())));
      sizes.set(work, size);
      await call(work).catch(() => sleep(model.windowMs / 10));
    }
  };
  times(200, caller);
  await advance(windows * model.windowMs);
  const result = {
    refused: tally.refused / (tally.refused + tally.accepted),
    used: tally.used / (windows * model.limit),
  };
  if (process.env.SHOW_LEARNING) console.log(JSON.stringify({ ...model, latencyMs, hasCost, ...result }));
  return result;
}

const PER_SECOND = { limit: 100, windowMs: 1000 };
const PER_MINUTE = { limit: 60, windowMs: 60_000, latencyMs: 3000 };
const TOKENS = { limit: 90_000, windowMs: 60_000, latencyMs: 3000, unit: 'tokens' };

describe('@RateLimit() against a server that is kept at its quota', () => {
  it.each<Run>([
    { dialect: 'ietf', enforcer: 'fixed', ...PER_SECOND },
    { dialect: 'ietf', enforcer: 'fixed', ...PER_MINUTE },
    { dialect: 'ietf', enforcer: 'sliding', ...PER_MINUTE },
    { dialect: 'github', enforcer: 'fixed', ...PER_SECOND },
    { dialect: 'github', enforcer: 'fixed', limit: 500, windowMs: 3_600_000, windows: 3 },
    { dialect: 'openai', enforcer: 'bucket', ...PER_SECOND },
    { dialect: 'openai', enforcer: 'bucket', ...PER_MINUTE },
    { dialect: 'openai', enforcer: 'fixed', ...PER_SECOND },
    { dialect: 'openai', enforcer: 'bucket', ...TOKENS },
    { dialect: 'openai', enforcer: 'bucket', ...TOKENS, hasCost: true },
    { dialect: 'anthropic', enforcer: 'bucket', ...PER_SECOND },
    { dialect: 'anthropic', enforcer: 'bucket', ...PER_MINUTE },
    { dialect: 'anthropic', enforcer: 'bucket', ...TOKENS },
  ])('follows $dialect headers: $enforcer, $limit in $windowMs ms, cost $hasCost', async (run) => {
    const { refused, used } = await saturate(run);
    expect(refused).toBeLessThan(0.03);
    expect(used).toBeGreaterThan(0.9);
  });

  const models = (['retry-after', 'nothing'] as const).flatMap((dialect) =>
    (['fixed', 'sliding', 'bucket'] as const).flatMap((enforcer) =>
      [PER_SECOND, PER_MINUTE].map((quota): Run => ({ dialect, enforcer, ...quota, windows: 40 })),
    ),
  );

  it.each(models)('finds the rate from 429s with $dialect: $enforcer, $limit in $windowMs ms', async (run) => {
    const { refused, used } = await saturate(run);
    expect(refused).toBeLessThan(run.dialect === 'nothing' ? 0.045 : 0.02);
    expect(used).toBeGreaterThan(0.7);
  });
});

describe('what a response teaches', () => {
  const HOUR_AGO = Date.UTC(2026, 11, 31, 23);
  const date = new Date(HOUR_AGO).toUTCString();

  it.each<[string, Record<string, string | number>, number]>([
    ['IETF', { RateLimit: '"day";r=9;t=900, "burst";r=0;t=7;pk=:YQ==:' }, 7000],
    ['IETF with only a window', { RateLimit: 'a;r=0', 'RateLimit-Policy': 'a;q=5;w=7' }, 7000],
    ['IETF draft 7', { RateLimit: 'limit=5, remaining=0, reset=7' }, 7000],
    ['IETF draft 6', { 'RateLimit-Remaining': 0, 'RateLimit-Reset': 7 }, 7000],
    ['GitHub', { date, 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': HOUR_AGO / 1000 + 7 }, 7000],
    ['milliseconds', { date, 'X-Rate-Limit-Remaining': 0, 'X-Rate-Limit-Reset': HOUR_AGO + 7000 }, 7000],
    [
      'OpenAI',
      { 'x-ratelimit-limit-requests': 60, 'x-ratelimit-remaining-requests': 0, 'x-ratelimit-reset-requests': '1m30s' },
      1500,
    ],
    [
      'Anthropic',
      {
        date,
        'anthropic-ratelimit-requests-limit': 50,
        'anthropic-ratelimit-requests-remaining': 0,
        'anthropic-ratelimit-requests-reset': '2026-12-31T23:01:00Z',
      },
      1200,
    ],
    ['an absurd reset', { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 999_999_999 }, 3_600_000],
  ])('%s', async (_, headers, retryAfterMs) => {
    const { call } = await subject('promise', { rateLimit: { maxWaitMs: 0 } });
    await call(reply(200, headers));
    expect(await errorOf(call(() => 'ran'))).toMatchObject({ code: 'RATE_LIMITED', retryAfterMs });
    await advance(retryAfterMs + 1);
    expect(await call(() => 'ran')).toBe('ran');
  });

  it.each<Record<string, string | number>>([
    { RateLimit: '"a";r=0;t=' },
    { RateLimit: '"a";r=-1;t=5' },
    { RateLimit: '"a";r=0;t=5', Age: 3 },
    { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 'soon' },
    { 'x-ratelimit-limit': 0, 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 0 },
    { 'x-ratelimit-remaining-requests': 0, 'x-ratelimit-reset-requests': '1.2.3s' },
    { 'x-ratelimit-remaining-tokens': -1, 'x-ratelimit-reset-tokens': '5s' },
  ])('ignores %j', async (headers) => {
    const { call, dep } = await subject('promise', { rateLimit: { maxWaitMs: 0 } });
    await call(reply(200, headers));
    expect(dep.snapshot().rateLimit).toEqual({ queued: 0, pausedForMs: 0 });
    expect(await call(() => 'ran')).toBe('ran');
  });

  it('believes a pause for an hour at most, and reset() lifts it', async () => {
    const { call, dep } = await subject('promise', { rateLimit: true });
    await call(reply(429, { 'Retry-After': 999_999_999_999 }));
    expect(dep.rateLimit.pausedForMs).toBe(3_600_000);
    dep.rateLimit.reset();
    expect(await call(() => 'ran')).toBe('ran');
  });

  it('learns nothing from a nested call to another dependency', async () => {
    const { call, dep, registry } = await subject('promise', { rateLimit: true });
    await call(() => registry.execute('other', reply(429, { 'Retry-After': 9 }), { rateLimit: true }));
    expect([dep.rateLimit.pausedForMs, registry.get('other').rateLimit.pausedForMs]).toEqual([0, 9000]);
  });

  it('soon lets slow calls through when the server shows no limit', async () => {
    const { call } = await subject('promise', { rateLimit: true });
    let started = 0;
    times(200, () => track(call(() => (started++, sleep(60_000)))));
    await advance();
    expect(started).toBe(8);
    await advance(5000);
    expect(started).toBe(200);
  });

  it('does not take one distant reset for the length of the window', async () => {
    const { call } = await subject('promise', { rateLimit: true });
    const { respond } = quotaServer({ dialect: 'github', enforcer: 'fixed', limit: 10, windowMs: 1000 });
    await call(reply(200, { 'x-ratelimit-limit': 10, 'x-ratelimit-remaining': 9, 'x-ratelimit-reset': 3600 }));
    await call(() => exchange(respond));
    const calls = times(50, () => track(call(() => exchange(respond, 5, 20))));
    await advance(30_000);
    expect(calls.filter(({ value }) => value === 200)).toHaveLength(50);
  });

  it.each([
    [150_000_000, 149_999_000],
    [90_000, 999_999_999_999_999],
  ])('learns no price from one report of %d tokens with %d left', async (limit, remaining) => {
    const { call } = await subject('promise', { rateLimit: true });
    const { respond } = quotaServer({ dialect: 'openai', enforcer: 'bucket', ...TOKENS });
    const send = () => track(call(() => exchange(() => respond(100), 5, 3000)));
    times(5, send);
    await advance(5000);
    await call(
      reply(200, {
        'x-ratelimit-limit-tokens': limit,
        'x-ratelimit-remaining-tokens': remaining,
        'x-ratelimit-reset-tokens': '1s',
      }),
    );
    send();
    await advance(5000);
    const calls = times(50, send);
    await advance(10_000);
    expect(calls.filter(({ value }) => value === 200)).toHaveLength(50);
  });

  it.each([
    ['ietf', 'fixed'],
    ['github', 'fixed'],
    ['openai', 'bucket'],
  ] as const)('lets nested calls through when their callers fill a quota: %s', async (dialect, enforcer) => {
    const { call } = await subject('promise', { rateLimit: true });
    const { respond } = quotaServer({ dialect, enforcer, limit: 10, windowMs: 1000 });
    await call(() => exchange(respond));
    const calls = times(20, () => track(call(() => sleep(5).then(() => call(() => exchange(respond, 5, 20))))));
    await advance(20_000);
    expect(calls.filter(({ value }) => value === 200)).toHaveLength(20);
  });

  it.each([true, false])(
    'hears from slow answers that a quota has grown, with its limit stated: %s',
    async (isStated) => {
      const { call } = await subject('promise', { rateLimit: { maxWaitMs: '10m' } });
      const answer = () => {
        const limit = performance.now() < 8000 ? 3 : 30;
        const headers = { 'x-ratelimit-remaining': limit - 1, 'x-ratelimit-reset': 1 };
        return sleep(2500).then(reply(200, isStated ? { ...headers, 'x-ratelimit-limit': limit } : headers));
      };
      const calls = times(500, () => track(call(answer)));
      await advance(60_000);
      expect(calls.filter(({ state }) => state === 'resolved')).toHaveLength(500);
    },
  );

  it('stops counting attempts that are never answered', async () => {
    const { call } = await subject('promise', { rateLimit: { maxWaitMs: 0 } });
    await call(reply(200, { RateLimit: 'a;r=2;t=5', 'RateLimit-Policy': 'a;q=2;w=5' }));
    times(2, () => track(call(never)));
    await advance(4000);
    expect(await errorOf(call(() => 'ran'))).toMatchObject({ code: 'RATE_LIMITED' });
    await advance(1000);
    expect(await call(() => 'ran')).toBe('ran');
  });

  it('sets no pace for two 429s, and leaves that of three behind', async () => {
    const { call, dep } = await subject('promise', { rateLimit: { maxWaitMs: 600_000 } });
    await call(reply(429, {}));
    await call(reply(429, {}));
    expect(dep.rateLimit.learnedRate).toBeUndefined();
    await call(reply(429, {}));
    expect(dep.rateLimit.learnedRate).toBeCloseTo(9);
    const calls = times(2000, () => track(call(() => 'ran')));
    await advance(30_000);
    expect(calls.every(({ state }) => state === 'resolved')).toBe(true);
  });
});

describe('a call with a deadline, during a pause that the server asked for', () => {
  it.each([
    ['waits it out if it can', true, 5, 10_000, 5000],
    ['goes in the last second, which is rounding, if it cannot', true, 5, 4500, 4000],
    ['goes at once if that is all there is', true, 1, 500, 0],
    ['is refused if the pause is sure to outlast it', true, 5, 3900, 'RATE_LIMITED'],
    ['keeps to the whole pause under a limit that was set', { limit: 100 }, 1, 500, 'RATE_LIMITED'],
  ])('%s', async (_, rateLimit, seconds, deadline, expected) => {
    const { call } = await subject('promise', { rateLimit, deadline });
    await call(reply(200, {}));
    await call(reply(429, { 'Retry-After': seconds }));
    const { value, error } = await settle(call(() => performance.now()));
    expect(error?.code ?? value).toBe(expected);
  });
});
