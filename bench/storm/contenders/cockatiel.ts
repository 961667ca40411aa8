import {
  BrokenCircuitError,
  bulkhead,
  BulkheadRejectedError,
  circuitBreaker,
  ConsecutiveBreaker,
  ExponentialBackoff,
  handleWhen,
  type IBreaker,
  retry,
  SamplingBreaker,
  timeout,
  TimeoutStrategy,
  wrap,
} from 'cockatiel';
import { bodyOf, type Contender } from './contender.js';

// As in breakwater, a refusal made in this process is neither retried nor held against the dependency.
const dependencyFailures = handleWhen(
  (error) => !(error instanceof BrokenCircuitError || error instanceof BulkheadRejectedError),
);

function cockatielWith(label: string, createBreaker: () => IBreaker): Contender {
  return {
    label,
    provide(dependency, { callMs, attemptMs }) {
      const policy = wrap(
        timeout(callMs, TimeoutStrategy.Aggressive),
        // `maxAttempts` counts the retries, so this is three calls in all.
        retry(dependencyFailures, { maxAttempts: 2, backoff: new ExponentialBackoff() }),
        circuitBreaker(dependencyFailures, { halfOpenAfter: 5000, breaker: createBreaker() }),
        bulkhead(25, 100),
        timeout(attemptMs, TimeoutStrategy.Aggressive),
      );
      return {
        provide: dependency,
        useValue: { get: (url) => policy.execute(({ signal }) => bodyOf(fetch(url, { signal }))) },
      };
    },
  };
}

/** With the breaker that suits partial failure, on breakwater's threshold and window. */
export const cockatielSampling = cockatielWith(
  'cockatiel, sampling',
  () => new SamplingBreaker({ threshold: 0.5, duration: 10_000 }),
);

/** With the breaker of its README's first example, which suits a total outage. */
export const cockatielConsecutive = cockatielWith('cockatiel, consecutive', () => new ConsecutiveBreaker(5));
