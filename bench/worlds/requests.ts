import { Chance } from '../support/chance.js';
import type { Arrivals, Method, World } from './world.js';

/** What chance decides for one attempt. */
export interface Luck {
  /** A factor on the method's latency. */
  readonly latency: number;
  /** Uniform in [0, 1). A fault that strikes a share of the calls takes those below it. */
  readonly draw: number;
}

/** A call as its user makes it. Its first attempt has the same luck with the library and without. */
export interface UserRequest {
  readonly atMs: number;
  readonly method: number;
  readonly replica: number;
  readonly luck: Luck;
  /** The workers of the loop whose item it is. Its `atMs` is then only its place in the list, scaled to the world's time. */
  readonly workers?: number;
}

const QUICK = 1 / 40;

export function luckOf({ sigma, quickShare = 0 }: Method, chance: Chance): () => Luck {
  const spread = chance.spread(sigma);
  return () => ({ latency: spread() * (chance.happens(quickShare) ? QUICK : 1), draw: chance.uniform() });
}

/** In order of time. */
export function requestsOf({ name, methods, replicas, durationMs }: World): UserRequest[] {
  const requests = methods.flatMap((method, index) =>
    method.arrivals.flatMap((arrivals): UserRequest[] => {
      const chance = new Chance(`${name} ${index} ${arrivals.kind}`);
      const luck = luckOf(method, chance);
      if (arrivals.kind === 'loop') {
        const { items, workers } = arrivals;
        const item = (_: unknown, place: number): UserRequest => ({
          atMs: Math.floor((place * durationMs) / items),
          method: index,
          replica: 0,
          luck: luck(),
          workers,
        });
        return Array.from({ length: items }, item);
      }
      const anyReplica = (): number => Math.floor(chance.uniform() * replicas);
      return timesOf(arrivals, durationMs, chance).flatMap((atMs) => {
        const replica = anyReplica();
        const length = arrivals.kind === 'fan-out' ? arrivals.calls : 1;
        return Array.from({ length }, () => ({ atMs: Math.floor(atMs), method: index, replica, luck: luck() }));
      });
    }),
  );
  return requests.sort((one, other) => one.atMs - other.atMs);
}

function timesOf(arrivals: Exclude<Arrivals, { kind: 'loop' }>, durationMs: number, chance: Chance): number[] {
  const times: number[] = [];
  if (arrivals.kind === 'fan-out') {
    for (let atMs = arrivals.firstAtMs; atMs < durationMs; atMs += arrivals.everyMs) times.push(atMs);
    return times;
  }
  const peak = arrivals.kind === 'ramp' ? Math.max(arrivals.fromPerSecond, arrivals.toPerSecond) : arrivals.perSecond;
  const shareAt = (atMs: number): number => {
    if (arrivals.kind === 'bursts') return Number(atMs % arrivals.everyMs < arrivals.forMs);
    if (arrivals.kind === 'steady') return 1;
    return (arrivals.fromPerSecond + ((arrivals.toPerSecond - arrivals.fromPerSecond) * atMs) / durationMs) / peak;
  };
  const gapMs = (): number => (chance.exponential() * 1000) / peak;
  for (let atMs = gapMs(); atMs < durationMs; atMs += gapMs()) if (chance.happens(shareAt(atMs))) times.push(atMs);
  return times;
}
