import { Chance } from '../support/chance.js';
import {
  type Arrivals,
  type Capacity,
  type Fault,
  type Method,
  type PolicyName,
  timeoutOf,
  type Trouble,
  type World,
} from './world.js';

const USUAL: readonly PolicyName[] = ['retry', 'breaker', 'bulkhead'];
const ALL: readonly PolicyName[] = [...USUAL, 'rateLimit'];

/** Every fault is over by this share of a world's time, so that the rest shows whether its effects are too. */
const CALM_FROM = 0.75;

const LOOP_SHARE = 0.1;

/** What a method asks of the server, on average. */
interface Demand {
  readonly perSecond: number;
  readonly latencyMs: number;
}

const whole = (value: number): number => Math.max(1, Math.round(value));
const short = (value: number): number => Number(value.toPrecision(2));

export function worldOf(seed: number): World {
  const chance = new Chance(`world ${seed}`);
  const longestMs = chance.happens(0.8) ? chance.between(200, 5000) : chance.between(5000, 90_000);
  const durationMs = whole(Math.max(60_000, 60 * longestMs) * chance.between(1, 2));
  const count = chance.oneOf([1, 1, 1, 2, 2, 3]);
  const demands: Demand[] = [];
  const methods = Array.from({ length: count }, (_, index): Method => {
    const timing = timingOf(index === 0 ? longestMs : chance.between(100, longestMs), chance);
    const calls = chance.between(600, 20_000) / count;
    demands.push({ perSecond: (calls * 1000) / durationMs, latencyMs: timing.latencyMs });
    const arrivals = arrivalsOf(calls, durationMs, chance);
    const isLoop = new Chance(`loop ${seed} ${index}`).happens(LOOP_SHARE);
    return { ...timing, arrivals: isLoop ? [loopOf(calls, timing.latencyMs, durationMs)] : arrivals };
  });
  const capacity = capacityOf(demands, longestMs, chance);
  return {
    name: String(seed),
    durationMs,
    replicas: chance.happens(0.5) ? 1 : whole(chance.between(2, 50)),
    policies: chance.oneOf([USUAL, USUAL, ALL, [chance.oneOf(ALL)], ALL.filter(() => chance.happens(0.6))]),
    methods,
    capacity,
    faults: Array.from({ length: chance.oneOf([0, 1, 1, 1, 2]) }, () => faultOf(methods, capacity, durationMs, chance)),
  };
}

function timingOf(ms: number, chance: Chance): Omit<Method, 'arrivals'> {
  const deadline = { ms: whole(ms), ...(chance.happens(0.3) && { attemptMs: whole(ms / chance.between(2, 4)) }) };
  const share = chance.happens(0.7) ? chance.between(0.005, 0.3) : chance.evenly(0.3, 0.9);
  return {
    deadline,
    latencyMs: whole(timeoutOf({ deadline }) * share),
    sigma: short(chance.between(0.05, 1)),
    ...(chance.happens(0.15) && { quickShare: short(chance.evenly(0.2, 0.95)) }),
  };
}

function arrivalsOf(calls: number, durationMs: number, chance: Chance): Arrivals[] {
  const perSecond = (calls * 1000) / durationMs;
  const steady = (share: number): Arrivals => ({ kind: 'steady', perSecond: short(perSecond * share) });
  const times = chance.between(2, 30);
  const everyMs = whole(durationMs / times);
  const background = chance.oneOf([[], [steady(0.05)], [steady(0.5)]]);
  const firstAtMs = whole(chance.uniform() * everyMs);
  switch (chance.oneOf(['steady', 'steady', 'ramp', 'bursts', 'fan-out', 'one burst'])) {
    case 'steady':
      return [steady(1)];
    case 'ramp': {
      const low = chance.between(0.02, 0.5);
      const [from, to] = chance.happens(0.7) ? [low, 2 - low] : [2 - low, low];
      return [{ kind: 'ramp', fromPerSecond: short(perSecond * from), toPerSecond: short(perSecond * to) }];
    }
    case 'bursts': {
      const duty = chance.between(0.03, 0.5);
      return [
        ...background,
        { kind: 'bursts', perSecond: short(perSecond / duty), forMs: whole(everyMs * duty), everyMs },
      ];
    }
    case 'fan-out':
      return [...background, { kind: 'fan-out', calls: whole(Math.min(1000, calls / times)), firstAtMs, everyMs }];
    case 'one burst':
      return [steady(1), { kind: 'fan-out', calls: whole(calls / times / 2), firstAtMs, everyMs: durationMs }];
  }
}

/** With workers enough for its list to last about as long as the world, if all goes well. */
function loopOf(calls: number, latencyMs: number, durationMs: number): Arrivals {
  return { kind: 'loop', items: whole(calls), workers: whole((calls * latencyMs) / durationMs) };
}

function capacityOf(demands: readonly Demand[], deadlineMs: number, chance: Chance): Capacity {
  const room = chance.between(0.4, 5);
  const total = (of: (demand: Demand) => number): number => room * demands.reduce((sum, one) => sum + of(one), 0);
  const workers = whole(total(({ perSecond, latencyMs }) => (perSecond * latencyMs) / 1000));
  switch (
    chance.oneOf(['unlimited', 'unlimited', 'unlimited', 'queue', 'queue', 'shedding', 'cap', 'quota', 'quota'])
  ) {
    case 'unlimited':
      return { kind: 'unlimited' };
    case 'queue':
      return { kind: 'queue', workers };
    case 'shedding':
      return { kind: 'queue', workers, shedsAfterMs: whole(deadlineMs * chance.between(0.02, 1)) };
    case 'cap':
      return { kind: 'cap', workers };
    case 'quota': {
      const windowMs = chance.oneOf([1000, 1000, 10_000, 60_000]);
      return {
        kind: 'quota',
        limit: whole(total(({ perSecond }) => (perSecond * windowMs) / 1000)),
        windowMs,
        window: chance.oneOf(['fixed', 'sliding', 'bucket']),
        countsRefused: chance.happens(0.4),
        says: chance.oneOf(['nothing', 'retry-after', 'headers']),
      };
    }
  }
}

function faultOf(methods: readonly Method[], capacity: Capacity, durationMs: number, chance: Chance): Fault {
  const index = Math.floor(chance.uniform() * methods.length);
  const method = methods[index]!;
  // From a fifth of the timeout to twice as long as it.
  const factor = short(Math.max(1.5, (timeoutOf(method) * chance.between(0.2, 2)) / method.latencyMs));
  const trouble = chance.oneOf<Trouble>([
    { kind: 'dead' },
    { kind: 'hung' },
    { kind: 'stalled' },
    { kind: 'errors', share: short(chance.between(0.01, 0.4)) },
    { kind: 'errors', share: short(chance.evenly(0.4, 0.98)) },
    { kind: 'stray-429s', share: short(chance.between(0.005, 0.2)), retryAfter: chance.happens(0.3) },
    { kind: 'slower', factor },
    { kind: chance.oneOf(['swell', 'warming']), factor },
    'workers' in capacity ? { kind: 'shrunk', share: short(chance.between(0.1, 0.7)) } : { kind: 'slower', factor },
  ]);
  const lastsMs = durationMs * chance.between(0.02, CALM_FROM);
  const fromMs = chance.happens(0.15) ? 0 : Math.round(chance.uniform() * (durationMs * CALM_FROM - lastsMs));
  const strikesOne = methods.length > 1 && trouble.kind !== 'shrunk' && chance.happens(0.4);
  return { ...trouble, fromMs, toMs: fromMs + whole(lastsMs), ...(strikesOne && { method: index }) };
}
