import { describe, expect, it } from 'vitest';
import { worldOf } from '../../bench/worlds/generate.js';
import { harmOf, play, scoreOf } from '../../bench/worlds/play.js';
import type { Arrivals, Method, Quota, World } from '../../bench/worlds/world.js';

const USUAL = ['retry', 'breaker', 'bulkhead'] as const;
const ALL = [...USUAL, 'rateLimit'] as const;

const steady = (perSecond: number): Arrivals => ({ kind: 'steady', perSecond });
const fanOut = (calls: number, firstAtMs: number, everyMs = 1e9): Arrivals => ({
  kind: 'fan-out',
  calls,
  firstAtMs,
  everyMs,
});
const method = (ms: number, latencyMs: number, ...arrivals: Arrivals[]): Method => ({
  deadline: { ms },
  latencyMs,
  sigma: 0.1,
  arrivals,
});
const quota = (limit: number, windowMs: number, window: Quota['window'], rest: Partial<Quota> = {}): Quota => ({
  kind: 'quota',
  limit,
  windowMs,
  window,
  countsRefused: false,
  says: 'nothing',
  ...rest,
});

const world = (methods: Method[], rest: Partial<World> = {}): World => ({
  name: 'case',
  durationMs: 60_000,
  replicas: 1,
  policies: USUAL,
  capacity: { kind: 'unlimited' },
  faults: [],
  methods,
  ...rest,
});

describe.each([[USUAL], [ALL]])('with %j and no numbers but a deadline', (policies) => {
  it.each(['fixed', 'sliding', 'bucket'] as const)(
    'gets over one burst at a %s quota that counts refused requests',
    async (window) => {
      const capacity = quota(100, 1000, window, { countsRefused: true, says: 'retry-after' });
      const score = await scoreOf(world([method(2000, 20, steady(70), fanOut(300, 10_000))], { policies, capacity }));
      expect(score.atEnd.lost).toBe(0);
      expect(harmOf(score)).toBeLessThan(0.02);
      expect(score.load).toBeLessThan(1.05);
    },
  );

  it('serves fan-outs of 200 slow calls among few others', async () => {
    const methods = [method(2000, 1000, steady(2), fanOut(200, 15_000, 30_000))];
    expect((await scoreOf(world(methods, { policies, durationMs: 180_000 }))).lost).toBe(0);
  });

  it('serves fan-outs that need most of their time, whenever they fall among a few other calls', async () => {
    const methods = [{ ...method(220, 150, steady(12), fanOut(100, 1000, 1000)), sigma: 0.03 }];
    expect((await scoreOf(world(methods, { policies }))).lost).toBeLessThan(0.001);
  });

  it('serves hundreds of slow calls from a cold start', async () => {
    const methods = [method(5000, 3000, steady(100), fanOut(500, 0))];
    expect((await scoreOf(world(methods, { policies, durationMs: 10_000 }))).lost).toBe(0);
  });

  it('follows a latency that falls from 3 s to 30 ms, under a deadline of 2 s', async () => {
    const faults = [{ kind: 'warming', factor: 100, fromMs: 0, toMs: 60_000 }] as const;
    const score = await scoreOf(world([method(2000, 30, steady(30))], { policies, faults, durationMs: 90_000 }));
    expect(score.lostBare).toBeGreaterThan(0.2);
    expect(harmOf(score)).toBeLessThan(0.02);
  });

  it('serves a method of 10 ms beside 40 calls of 20 s', async () => {
    const methods = [method(200, 10, steady(20)), method(60_000, 20_000, fanOut(40, 5000, 60_000))];
    expect((await scoreOf(world(methods, { policies, durationMs: 180_000 }))).lost).toBe(0);
  });

  it('serves a fan-out that comes in a lull after an outage', async () => {
    const faults = [{ kind: 'dead', fromMs: 0, toMs: 5000 }] as const;
    const { endings } = await play(world([method(2000, 100, fanOut(100, 1000, 30_000))], { policies, faults }));
    expect(endings.slice(100).filter((ending) => ending === 'ok')).toHaveLength(100);
  });

  it.each([0.7, 0.9])('takes what a dependency serves while it fails %d of its calls', async (share) => {
    const faults = [{ kind: 'errors', share, fromMs: 10_000, toMs: 50_000 }] as const;
    const score = await scoreOf(world([method(1000, 20, steady(50))], { policies, faults }));
    expect(harmOf(score)).toBeLessThan(0.02);
    expect(score.load).toBeLessThan(1.15);
  });
});

describe('@RateLimit() and 429s at random', () => {
  it.each([
    [0.03, false],
    [0.15, false],
    [0.03, true],
  ])('loses only the %d that get one, with Retry-After: %s', async (share, retryAfter) => {
    const faults = [{ kind: 'stray-429s', share, retryAfter, fromMs: 0, toMs: 60_000 }] as const;
    const score = await scoreOf(world([method(500, 20, steady(50))], { policies: ['rateLimit'], faults }));
    expect(harmOf(score)).toBeLessThan(0.002);
  });
});

describe('a method that hangs', () => {
  it('costs another method none of its bursts', async () => {
    const methods = [method(200, 5, steady(5)), method(1000, 400, fanOut(20, 3000, 5000))];
    const faults = [{ kind: 'hung', method: 0, fromMs: 1000, toMs: 60_000 }] as const;
    expect(harmOf(await scoreOf(world(methods, { policies: ['bulkhead'], faults })))).toBeLessThan(0.005);
  });
});

describe('a method that is broken', () => {
  it.each(['dead', 'hung'] as const)('costs another method none of its fan-outs when it is %s', async (kind) => {
    const methods = [method(200, 5, steady(50)), method(1000, 100, steady(0.5), fanOut(100, 3000, 5000))];
    const faults = [{ kind, method: 0, fromMs: 4000, toMs: 60_000 }] as const;
    const { requests, endings } = await play(world(methods, { faults }));
    expect(endings.filter((ending, index) => requests[index]!.method === 1 && ending !== 'ok')).toEqual([]);
  });
});

describe('a server that queues', () => {
  it('is kept at its capacity where a bare timeout gets nothing from it', async () => {
    const capacity = { kind: 'queue', workers: 5 } as const;
    const { lost, lostBare } = await scoreOf(world([method(1000, 100, steady(100))], { capacity }));
    expect(lostBare).toBeGreaterThan(0.95);
    expect(lost).toBeLessThan(0.53);
  });
});

describe('a server whose capacity falls to a tenth of its traffic', () => {
  it('still serves most of what it can', async () => {
    const faults = [{ kind: 'shrunk', share: 0.05, fromMs: 10_000, toMs: 50_000 }] as const;
    const capacity = { kind: 'queue', workers: 20 } as const;
    const { requests, endings } = await play(
      world([method(1000, 100, steady(100))], { capacity, faults, policies: ['bulkhead'] }),
    );
    const served = requests.filter(({ atMs }, index) => Math.abs(atMs - 30_000) < 20_000 && endings[index] === 'ok');
    expect(served.length).toBeGreaterThan(250);
  });
});

describe('a method whose first calls are a burst', () => {
  it('does not take the quickest of them for its usual latency', async () => {
    // Bursts at a queue of seven, of which a quarter are hits in a cache.
    expect(harmOf(await scoreOf(worldOf(30_319)))).toBeLessThan(0.02);
  });
});

describe('a server with little to spare', () => {
  it.each([
    [quota(50, 1000, 'bucket', { countsRefused: true }), 20],
    [{ kind: 'queue', workers: 5 }, 100],
  ] as const)('is not pushed over by the retries of its errors: %j', async (capacity, latencyMs) => {
    const faults = [{ kind: 'errors', share: 0.4, fromMs: 5000, toMs: 80_000 }] as const;
    const methods = [{ ...method(3000, latencyMs, steady(46)), deadline: { ms: 3000, attemptMs: 1000 } }];
    const score = await scoreOf(world(methods, { capacity, faults, policies: ['retry'], durationMs: 120_000 }));
    expect(harmOf(score)).toBeLessThan(0.02);
    expect(harmOf(score.atEnd)).toBeLessThan(0.02);
  });
});

describe('a loop whose calls queue for a slot before they are refused', () => {
  it('does not run through its list', async () => {
    const methods = [method(2000, 900, { kind: 'loop', items: 3000, workers: 24 })];
    const faults = [{ kind: 'hung', fromMs: 20_000, toMs: 80_000 }] as const;
    expect(harmOf(await scoreOf(world(methods, { policies: ['bulkhead'], faults })))).toBeLessThan(0.02);
  });
});

describe('a loop at an open circuit', () => {
  it('keeps the pace of a hang when one probe fails at once', async () => {
    expect(harmOf(await scoreOf(worldOf(91_806)))).toBeLessThan(0.02);
  });
});

describe('a latency that has risen to half the deadline, with no queue', () => {
  it.each([1, 7])('costs a burst next to nothing, at %d replicas', async (replicas) => {
    const bursts = { kind: 'bursts', perSecond: 300 * replicas, forMs: 3700, everyMs: 20_000 } as const;
    const faults = [{ kind: 'slower', factor: 64, fromMs: 10_000, toMs: 30_000 }] as const;
    const { lost } = await scoreOf(world([method(2800, 23, bursts)], { replicas, faults, durationMs: 30_000 }));
    expect(lost).toBeLessThan(0.01);
  });
});

describe('a cut', () => {
  it('leaves room for the part of a burst that was served, when only its tail timed out', async () => {
    const bursts = { kind: 'bursts', perSecond: 200, forMs: 1450, everyMs: 15_000 } as const;
    const capacity = { kind: 'queue', workers: 230 } as const;
    const score = await scoreOf(world([method(5800, 3900, bursts)], { capacity, durationMs: 180_000 }));
    expect(score.lostBare).toBeGreaterThan(0.1);
    expect(harmOf(score)).toBeLessThan(0.03);
  });

  it('ends after a long stall, though the first answer is one that the stall held', async () => {
    expect((await scoreOf(worldOf(110_380))).atEnd.lost).toBe(0);
  });

  it('ends after a stall that held several of its attempts', async () => {
    expect(harmOf(await scoreOf(worldOf(146_152)))).toBeLessThan(0.02);
  });

  it.each([141_773, 143_759, 146_488])('does not refuse the next fan-out whole, in world %d', async (seed) => {
    expect(harmOf(await scoreOf(worldOf(seed)))).toBeLessThan(0.01);
  });

  it('keeps fan-outs that a queue cannot clear from burying the server', async () => {
    const capacity = { kind: 'queue', workers: 10 } as const;
    const score = await scoreOf(world([method(1000, 50, steady(20), fanOut(1000, 5000, 2000))], { capacity }));
    expect(score.lostBare).toBeGreaterThan(0.95);
    expect(score.lost).toBeLessThan(0.85);
  });

  it('lasts until it is found in vain, where latency has risen seventyfold', async () => {
    expect(harmOf(await scoreOf(worldOf(110_860)))).toBeLessThan(0.03);
  });
});

describe('a call that needs most of its deadline', () => {
  it('is not taken for a hang by the fan-out that comes while it is overdue', async () => {
    expect(harmOf(await scoreOf(worldOf(170_392)))).toBeLessThan(0.005);
  });

  it('spends no quota on a retry that could not finish', async () => {
    const capacity = quota(100, 10_000, 'fixed', { says: 'retry-after' });
    const score = await scoreOf(world([method(1900, 1400, steady(13))], { capacity, durationMs: 120_000 }));
    expect(harmOf(score)).toBeLessThan(0.005);
  });
});

describe('retries', () => {
  it('do not lengthen a queue that is answering only a method with more time', async () => {
    expect(harmOf(await scoreOf(worldOf(142_225)))).toBeLessThan(0.01);
  });

  it('that are withheld do not let a loop run through its list on quick 429s', async () => {
    expect(harmOf(await scoreOf(worldOf(147_098)))).toBeLessThan(-0.2);
  });
});

it('keeps pacing a slow loop while the calls of a quick method are refused too', async () => {
  expect(harmOf(await scoreOf(worldOf(161_585)))).toBeLessThan(0.02);
});

describe('the end of an outage', () => {
  it.each(['dead', 'hung', 'stalled'] as const)(
    'costs no whole fan-out, however soon after it was %s',
    async (kind) => {
      for (const toMs of [20_000, 20_700, 21_400, 21_990]) {
        const faults = [{ kind, fromMs: 5000, toMs }];
        const score = await scoreOf(world([method(500, 50, steady(3), fanOut(200, 2000, 2000))], { faults }));
        expect(harmOf(score)).toBeLessThan(0.02);
        expect(score.load).toBeLessThan(0.85);
      }
    },
  );

  it('costs no fan-out that comes after a lull, just behind a call of a method that was well', async () => {
    const methods = [method(2000, 1000, fanOut(1, 0, 29_990)), method(2000, 40, fanOut(100, 10_000, 20_000))];
    const faults = [{ kind: 'dead', fromMs: 9000, toMs: 15_000 }] as const;
    const { endings } = await play(world(methods, { faults, durationMs: 31_000 }));
    expect(endings.slice(-100)).toEqual(Array(100).fill('ok'));
  });
});

describe('an outage that is most of a caller’s life', () => {
  it.each([5, 10, 15, 20])('is seen to end within a hundredth of its calls, at %d a second', async (perSecond) => {
    const faults = [{ kind: 'dead', fromMs: 0, toMs: 45_000 }] as const;
    expect(harmOf(await scoreOf(world([method(500, 20, steady(perSecond))], { faults })))).toBeLessThan(0.01);
  });
});

describe('a rate limit with no numbers, whose calls have no time to wait', () => {
  const policies = ['rateLimit'] as const;

  it.each([1, 10, 40])('ends the debt that a burst left at a quota, from %d replicas', async (replicas) => {
    const capacity = quota(1000, 10_000, 'bucket', { countsRefused: true });
    const methods = [method(100, 20, steady(90), fanOut(2000, 10_000))];
    const score = await scoreOf(world(methods, { policies, capacity, replicas }));
    expect(score.atEnd.lostBare).toBe(1);
    expect(score.atEnd.lost).toBeLessThan(0.05);
  });

  it.each(['fixed', 'sliding', 'bucket'] as const)('uses all of a %s quota that ignores refusals', async (window) => {
    for (const replicas of [1, 40]) {
      const capacity = quota(500, 10_000, window);
      const score = await scoreOf(world([method(100, 20, steady(120))], { policies, capacity, replicas }));
      expect(score.lostBare).toBeGreaterThan(0.4);
      expect(harmOf(score)).toBeLessThan(0.02);
    }
  });

  it('serves a method beside one that gets nothing but 429s', async () => {
    const methods = [method(500, 20, steady(10)), method(500, 20, fanOut(1, 2000, 2000))];
    const faults = [{ kind: 'stray-429s', share: 1, fromMs: 0, toMs: 60_000, method: 0 }] as const;
    const { requests, endings } = await play(world(methods, { policies, faults }));
    expect(endings.filter((_, index) => requests[index]!.method === 1)).toEqual(Array(29).fill('ok'));
  });

  it.each([0.5, 0.7, 0.8, 0.9])('loses no more when %d of the calls get a 429 at random', async (share) => {
    const faults = [{ kind: 'stray-429s', share, fromMs: 0, toMs: 600_000 }] as const;
    const score = await scoreOf(world([method(500, 20, steady(2))], { policies, faults, durationMs: 600_000 }));
    expect(harmOf(score)).toBeLessThan(0.01);
  });

  it('sends the whole of a fan-out that comes long after its quota was spent', async () => {
    const capacity = quota(100, 60_000, 'fixed');
    const spends = { kind: 'bursts', perSecond: 50, forMs: 10_000, everyMs: 1e9 } as const;
    const methods = [method(100, 20, spends, fanOut(50, 61_000))];
    const { endings } = await play(world(methods, { policies, capacity, durationMs: 62_000 }));
    expect(endings).toContain('RATE_LIMITED');
    expect(endings.slice(-50)).toEqual(Array(50).fill('ok'));
  });

  it.each(['nothing', 'retry-after', 'headers'] as const)(
    'keeps a loop from using up its list on the 429s of a server that says %s',
    async (says) => {
      const capacity = quota(100, 1000, 'fixed', { says });
      const methods = [method(100, 80, { kind: 'loop', items: 3000, workers: 10 })];
      const score = await scoreOf(world(methods, { policies, capacity }));
      expect(score.lostBare).toBeGreaterThan(0.8);
      expect(score.lost).toBeLessThan(0.35);
    },
  );
});

describe.each(['fixed', 'sliding', 'bucket'] as const)(
  'a reported %s quota, whose answers take three windows',
  (window) => {
    const capacity = quota(10, 1000, window, { says: 'headers' });
    const lostOf = async (calls: Method) =>
      (await scoreOf(world([calls], { policies: ['rateLimit'], capacity, durationMs: 100_000 }))).lost;

    it('serves steady traffic that needs nearly all of it', async () => {
      expect(await lostOf(method(15_000, 3000, steady(9.5)))).toBeLessThan(0.02);
    });

    it('serves a batch that has a quarter more time than the quota needs', async () => {
      expect(await lostOf(method(125_000, 3000, fanOut(1000, 500)))).toBeLessThan(0.02);
    });
  },
);

describe('quiet replicas', () => {
  it('that make a call a minute keep up no storm of retries at a quota that counts them', async () => {
    const capacity = quota(50, 60_000, 'sliding', { countsRefused: true });
    const methods = [method(60_000, 4000, steady(0.7))];
    const score = await scoreOf(world(methods, { capacity, replicas: 40, durationMs: 7_200_000 }));
    expect(score.load).toBeLessThan(1.1);
    expect(harmOf(score)).toBeLessThan(0.1);
  });

  it('add few retries to the load on a dead dependency', async () => {
    const faults = [{ kind: 'dead', fromMs: 0, toMs: 60_000 }] as const;
    const { load } = await scoreOf(world([method(2000, 20, steady(15))], { replicas: 40, faults }));
    expect(load).toBeGreaterThan(0.1);
    expect(load).toBeLessThan(1.1);
  });
});

describe('two worlds that a client cannot tell apart', () => {
  it('get the same refusals, which spare the dependency in one and lose a few calls in the other', async () => {
    const methods = [method(1000, 100, steady(20), fanOut(5, 10_050))];
    const [over, goingOn] = [10_000, 20_000].map((toMs) =>
      world(methods, { durationMs: 10_051, faults: [{ kind: 'dead', fromMs: 0, toMs }] }),
    );
    const plays = [await play(over!), await play(goingOn!)];
    for (const { endings } of plays) expect(endings.slice(-5)).toEqual(Array(5).fill('CIRCUIT_OPEN'));
    expect(plays.map(({ servedBare }) => servedBare.at(-1))).toEqual([true, false]);
  });

  it('get the same retries of a first call, which save it in one and are wasted in the other', async () => {
    const [blip, outage] = [1, 60_000].map((toMs) =>
      world([method(1000, 20, fanOut(1, 0))], { faults: [{ kind: 'dead', fromMs: 0, toMs }] }),
    );
    expect([await play(blip!), await play(outage!)]).toMatchObject([
      { endings: ['ok'], servedBare: [false], attempts: 2 },
      { endings: ['ECONNREFUSED'], servedBare: [false], attempts: 3 },
    ]);
  });
});
