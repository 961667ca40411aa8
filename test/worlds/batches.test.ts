import { type ExecuteOptions, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { httpError } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, errorOf, settle, sleep, times, track } from '../support/time.js';

const USUAL = { deadline: 2000, retry: { idempotent: true }, breaker: true, bulkhead: true };

async function runBatch(policies: ExecuteOptions, count: number, work: (item: number) => Promise<unknown>) {
  const { call, eventsOf } = await subject('promise', policies);
  const batch = withCallContext({ wait: true }, () =>
    Promise.allSettled(times(count, (item) => call(() => work(item)))),
  );
  const { value } = await settle(batch);
  const failed = times(count, (item) => item).filter((item) => value[item].status === 'rejected');
  return { failed, tookMs: performance.now(), eventsOf };
}

describe('a waiting batch', () => {
  it('keeps busy a server that takes 5 at once and gives the rest 429', async () => {
    let active = 0;
    const { failed, tookMs } = await runBatch({ ...USUAL, rateLimit: true }, 200, async () => {
      if (active >= 5) return sleep(1).then(() => Promise.reject(httpError(429)));
      active++;
      await sleep(50);
      active--;
    });
    expect(failed).toEqual([]);
    expect(tookMs).toBeLessThan(3000);
  });

  it('does not take a run of bad items for an outage', async () => {
    const { failed, tookMs, eventsOf } = await runBatch({ ...USUAL, bulkhead: { limit: 4 } }, 100, async (item) => {
      await sleep(50);
      if (item >= 20 && item < 30) throw httpError(500);
    });
    expect(failed).toEqual(times(10, (index) => 20 + index));
    expect(eventsOf('state-change')).toEqual([]);
    expect(tookMs).toBeLessThan(3000);
  });
});

describe('a call that is kept back in a run of 429s', () => {
  it('is told to come back in a second, however long the run', async () => {
    const { call } = await subject('promise', { deadline: 500, rateLimit: true });
    const errors = [];
    while (errors.length < 40) {
      errors.push((await settle(call(() => sleep(1).then(() => Promise.reject(httpError(429)))))).error);
      await advance(200);
    }
    const waits = errors.filter(({ code }) => code === 'RATE_LIMITED').map(({ retryAfterMs }) => retryAfterMs);
    expect(new Set(waits)).toEqual(new Set([1000]));
    expect(waits.length).toBeLessThan(20);
  });
});

describe('calls with no deadline', () => {
  it.each([0.02, 0.05])('keep their pace while %d of them get a 429 at random', async (share) => {
    const { call } = await subject('promise', { rateLimit: true });
    let seed = 1;
    const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
    const work = () => sleep(20).then(() => random() < share && Promise.reject(httpError(429)));
    const results = [];
    while (results.length < 2000) {
      results.push(track(call(work)));
      await advance(50);
    }
    expect(results.filter(({ state }) => state === 'pending').length).toBeLessThan(5);
    expect(results.filter(({ error }) => error?.code === 'RATE_LIMITED')).toEqual([]);
  });
});

describe('workers that each await one item after another, through three seconds of trouble', () => {
  const TROUBLES = {
    '503s': () => sleep(100).then(() => Promise.reject(httpError(503))),
    'quick 503s': () => sleep(20).then(() => Promise.reject(httpError(503))),
    'a hang': () => sleep(60_000),
  };

  async function lostOf(policies: ExecuteOptions, trouble, around = (run) => run(), afterError = async () => {}) {
    const { call } = await subject('promise', policies);
    const startedAt = performance.now();
    let [taken, lost] = [0, 0];
    const work = () => (Math.abs(performance.now() - startedAt - 3500) < 1500 ? trouble() : sleep(100));
    const worker = async () => {
      while (taken++ < 2000) await call(work).catch(() => (lost++, afterError()));
    };
    await settle(around(() => Promise.all(times(8, worker))));
    return lost;
  }

  it.each(Object.entries(TROUBLES))('lose no more than with a bare timeout, to %s', async (_name, trouble) => {
    const bare = await lostOf({ deadline: 2000 }, trouble);
    expect(bare).toBeGreaterThan(10);
    expect(await lostOf(USUAL, trouble)).toBeLessThan(bare + 40);
  });

  it('lose no more if they log each error to a database, in a request or a context', async () => {
    const lostBy = (policies) =>
      lostOf(
        policies,
        TROUBLES['503s'],
        (run) => withCallContext({}, run),
        () => sleep(2),
      );
    expect(await lostBy(USUAL)).toBeLessThan((await lostBy({ deadline: 2000 })) + 40);
  });

  it.each(['503s', 'a hang'])('lose no more if they log each error outside any context, to %s', async (name) => {
    const lostBy = (policies) => lostOf(policies, TROUBLES[name], undefined, () => sleep(2));
    expect(await lostBy(USUAL)).toBeLessThan((await lostBy({ deadline: 2000 })) + 100);
  });

  it('lose nothing if they can wait', async () => {
    expect(await lostOf(USUAL, TROUBLES['503s'], (run) => withCallContext({ wait: true }, run))).toBe(0);
  });
});

describe('a loop', () => {
  it.each([429, 503])('gets the dependency’s own %d at once', async (status) => {
    const { call } = await subject('promise', { deadline: 5000 });
    await settle(call(() => sleep(400)));
    const loop = async () => {
      for (let made = 0; made < 100; made++) await call(() => Promise.reject(httpError(status))).catch(() => undefined);
      return performance.now();
    };
    expect((await settle(loop())).value).toBe(400);
  });

  it('is not paced by the slow answers of another key', async () => {
    const down = () => Promise.reject(httpError(503));
    const partitionBy = (work) => (work === down ? 'quick' : 'slow');
    const { call } = await subject('promise', { deadline: 5000, breaker: { partitionBy } });
    await settle(call(() => sleep(400)));
    const loop = async () => {
      for (let made = 0; made < 99; made++) await call(down).catch(() => undefined);
      return [(await errorOf(call(down))).code, performance.now()];
    };
    expect((await settle(loop())).value).toEqual(['CIRCUIT_OPEN', 400]);
  });
});

describe('a circuit that a hang has opened', () => {
  async function opened(policies: ExecuteOptions = {}) {
    const { app, call, eventsOf } = await subject('promise', { deadline: 100, breaker: true, ...policies });
    const hang = () => call(() => sleep(60_000)).catch((error) => error.code ?? error);
    await call(() => 'ok');
    while (eventsOf('state-change').length === 0) await settle(hang());
    const inTurn = async (count) => {
      const endings = [];
      while (endings.length < count) endings.push(await hang());
      return endings;
    };
    return { app, hang, inTurn };
  }

  async function timed(work) {
    const startedAt = performance.now();
    const { value } = await settle(work().then((value) => ({ value, ms: performance.now() - startedAt })));
    return value;
  }

  it('refuses a fan-out, and a few calls in turn, at once', async () => {
    const { hang, inTurn } = await opened();
    expect((await timed(() => Promise.all(times(500, hang)))).ms).toBe(0);
    expect((await timed(() => inTurn(10))).ms).toBe(0);
  });

  it('takes as long as a call over each further refusal to one caller', async () => {
    const { inTurn } = await opened();
    expect(await timed(() => inTurn(13))).toEqual({ ms: 200, value: times(13, () => 'CIRCUIT_OPEN') });
  });

  it('holds no refusal once a shutdown has begun', async () => {
    const { app, inTurn } = await opened();
    const loop = track(inTurn(100));
    await advance(1);
    expect(loop.state).toBe('pending');
    const closing = app.close();
    await advance(1);
    expect(loop.state).toBe('resolved');
    await closing;
  });

  it('keeps callers apart', async () => {
    const { inTurn } = await opened();
    for (let caller = 0; caller < 5; caller++)
      expect((await timed(() => withCallContext({}, () => inTurn(10)))).ms).toBe(0);
  });

  it.each([1, 5, 20])(
    'soon refuses at once again a crowd outside any context, that comes every %d ms',
    async (gapMs) => {
      const { hang } = await opened();
      const waits = [];
      for (let caller = 0; caller < 400; caller++) {
        const startedAt = performance.now();
        void hang().then(() => waits.push(performance.now() - startedAt));
        await advance(gapMs);
      }
      // Some of these were probes.
      expect(waits.filter((ms) => ms > 0).length).toBeLessThan(60);
    },
  );

  it('finds a loop that does other I/O and follows a crowd', async () => {
    const { hang } = await opened();
    for (let caller = 0; caller < 50; caller++) await (void hang(), advance(5));
    const { ms } = await timed(async () => {
      for (let item = 0; item < 500; item++) await hang().then(() => sleep(5));
    });
    expect(ms).toBeGreaterThan(250 * 100);
  });

  it('holds no rare caller for a short burst before it', async () => {
    const { hang } = await opened();
    for (let caller = 0; caller < 12; caller++) await (void hang(), advance(1));
    for (let caller = 0; caller < 5; caller++) {
      await advance(2000);
      // The first is the probe.
      void hang();
      await advance(50);
      expect((await timed(hang)).ms).toBe(0);
    }
  });

  it('forgets how long a hang took once calls fail at once', async () => {
    const { call } = await subject('promise', { deadline: 500, breaker: true });
    await settle(call(() => sleep(60_000)));
    const page = async () => {
      const startedAt = performance.now();
      for (let made = 0; made < 25; made++) await call(() => Promise.reject(httpError(503))).catch(() => undefined);
      return performance.now() - startedAt;
    };
    expect((await settle(withCallContext({}, page))).value).toBeLessThan(10);
  });

  it('forgets a loop that has ended', async () => {
    const { hang, inTurn } = await opened();
    await timed(() => inTurn(13));
    await advance(20_000);
    await settle(hang());
    expect((await timed(() => inTurn(2))).ms).toBe(0);
  });

  it('lets a fallback answer at once', async () => {
    const { inTurn } = await opened({ fallback: () => 'spare' });
    expect(await timed(() => inTurn(50))).toEqual({ ms: 0, value: times(50, () => 'spare') });
  });

  it('refuses at once if it was given numbers', async () => {
    const { inTurn } = await opened({ breaker: { minCalls: 3 } });
    expect((await timed(() => inTurn(50))).ms).toBe(0);
  });

  it('holds no refusal past its caller’s deadline', async () => {
    const { inTurn } = await opened();
    const { ms, value } = await timed(() => withCallContext({ timeoutMs: 30 }, () => inTurn(12)));
    expect([ms, value.at(-1)]).toEqual([30, 'CIRCUIT_OPEN']);
  });
});
