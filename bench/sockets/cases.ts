import type { Arrivals, Method, World } from '../worlds/world.js';

/** A world of one method and one replica, to be played in real time. */
export interface Case {
  readonly name: string;
  readonly title: string;
  readonly world: World;
  /** Another route of the caller's process gets twice the work that it can do. */
  readonly isCallerBusy?: boolean;
}

const DURATION_MS = 20_000;

const steady = (perSecond: number): Arrivals => ({ kind: 'steady', perSecond });

function worldWith(latencyMs: number, arrivals: Method['arrivals'], rest: Partial<World> = {}): World {
  return {
    name: 'sockets',
    durationMs: DURATION_MS,
    replicas: 1,
    policies: ['retry', 'breaker', 'bulkhead'],
    methods: [{ deadline: { ms: 2000 }, latencyMs, sigma: 0.1, arrivals }],
    capacity: { kind: 'unlimited' },
    faults: [],
    ...rest,
  };
}

export const CASES: readonly Case[] = [
  {
    name: 'quota',
    title: '70/s and one burst of 300, at a quota of 100/s that counts refused requests',
    world: worldWith(20, [steady(70), { kind: 'fan-out', calls: 300, firstAtMs: 4000, everyMs: DURATION_MS }], {
      capacity: {
        kind: 'quota',
        limit: 100,
        windowMs: 1000,
        window: 'sliding',
        countsRefused: true,
        says: 'retry-after',
      },
    }),
  },
  {
    name: 'fan-out',
    title: '2/s and two fan-outs of 200, each call taking 1 s',
    world: worldWith(1000, [steady(2), { kind: 'fan-out', calls: 200, firstAtMs: 3000, everyMs: 15_000 }]),
  },
  {
    name: 'strays',
    title: '50/s through `@RateLimit()`, and 3% get a 429 at random',
    world: worldWith(20, [steady(50)], {
      policies: ['retry', 'breaker', 'bulkhead', 'rateLimit'],
      faults: [{ kind: 'stray-429s', share: 0.03, fromMs: 0, toMs: DURATION_MS }],
    }),
  },
  {
    name: 'busy-caller',
    title: '10/s under a deadline of 1 s, while another route of the caller gets 200/s of 10 ms of CPU',
    world: worldWith(20, [], {
      methods: [{ deadline: { ms: 1000 }, latencyMs: 20, sigma: 0.1, arrivals: [steady(10)] }],
    }),
    isCallerBusy: true,
  },
];
