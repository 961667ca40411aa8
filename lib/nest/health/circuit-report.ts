import type { DependencySnapshot } from '../../registry/policy-types.js';
import { isNearlyFull, type Room } from '../../store/room.js';

/** `'down'` while a critical dependency is open, and `'degraded'` while any other circuit is not closed or the idempotency store is nearly full. */
export type CircuitStatus = 'up' | 'degraded' | 'down';

/** The health of all circuits. A type and not an interface, so that it fits Terminus's index signature. */
export type CircuitReport<Status = CircuitStatus> = {
  status: Status;
  /** The names of the dependencies whose circuit is open, or those of all their targets. */
  open: string[];
  halfOpen: string[];
  dependencies: Record<string, DependencySnapshot>;
  /** Present with a `RedisStore`. While `connected` is false this replica decides alone. It leaves `status` as it is. */
  store?: { connected: boolean };
  /** Present in an application with `@Idempotent` routes, once their store has answered. */
  idempotency?: Room;
};

export function reportOn(
  dependencies: Record<string, DependencySnapshot>,
  room: Room | undefined,
  isOpenAt: (dependency: string, target: string) => boolean,
): CircuitReport {
  // A circuit that refuses nothing must not take a replica out of rotation.
  const all = Object.values(dependencies).filter(({ mode, off }) => mode === 'enforce' && !off?.includes('breaker'));
  const open = all.filter(
    ({ name, breaker, failover }) =>
      breaker.state === 'open' || failover?.targets.every((target) => isOpenAt(name, target)),
  );
  const halfOpen = all.filter(({ breaker }) => breaker.state === 'half-open');
  const hasTrippedKeys = all.some(({ partitions }) => partitions && partitions.open + partitions.halfOpen > 0);
  const isDegraded = open.length + halfOpen.length > 0 || hasTrippedKeys || (room && isNearlyFull(room));
  return {
    // Half-open is never down: an instance that is out of rotation gets no traffic to probe with.
    status: open.some(({ critical }) => critical) ? 'down' : isDegraded ? 'degraded' : 'up',
    open: open.map(({ name }) => name),
    halfOpen: halfOpen.map(({ name }) => name),
    dependencies,
    ...(room && { idempotency: room }),
  };
}
