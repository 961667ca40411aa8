import { callers, type Subject, type Work } from '../case.js';
import { LIMIT, TIMEOUT_MS } from '../settings.js';

export async function opossum(work: Work, open = false): Promise<Subject> {
  const { default: Opossum } = await import('opossum');
  const breaker = new Opossum(work, { timeout: TIMEOUT_MS, capacity: LIMIT, resetTimeout: 3_600_000 });
  if (!open) return callers(() => breaker.fire(), 1);
  breaker.open();
  return callers(() => breaker.fire().catch((error) => error.code), 'EOPENBREAKER');
}

export async function cockatiel(work: Work, open = false): Promise<Subject> {
  const c = await import('cockatiel');
  const sampling = new c.SamplingBreaker({ threshold: 0.5, duration: 10_000 });
  const breaker = c.circuitBreaker(c.handleAll, { halfOpenAfter: 5000, breaker: sampling });
  const policy = c.wrap(
    c.timeout(TIMEOUT_MS, c.TimeoutStrategy.Aggressive),
    c.retry(
      c.handleWhen((error) => !c.isBrokenCircuitError(error)),
      { maxAttempts: 2, backoff: new c.ExponentialBackoff() },
    ),
    breaker,
    c.bulkhead(LIMIT, 100),
  );
  if (!open) return callers(() => policy.execute(work), 1);
  breaker.isolate();
  return callers(() => policy.execute(work).catch(c.isBrokenCircuitError), true);
}
