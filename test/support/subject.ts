import { Injectable } from '@nestjs/common';
import {
  type BreakwaterOptions,
  Bulkhead,
  Cached,
  CircuitBreaker,
  Deadline,
  Dependency,
  type ExecuteOptions,
  Failover,
  Fallback,
  RateLimit,
  Hedge,
  Retry,
} from 'nestjs-breakwater';
import { from, lastValueFrom, Observable } from 'rxjs';
import { vi } from 'vitest';
import { bootService } from './app.js';
import { logs } from './logs.js';
import { fakeClock } from './time.js';

export const STYLES = ['promise', 'observable', 'unannotated promise', 'unannotated observable', 'execute'] as const;
export type Style = (typeof STYLES)[number];

type Work = () => unknown;

export function decorate({
  retry,
  breaker,
  bulkhead,
  deadline,
  fallback,
  hedge,
  rateLimit,
  cache,
  failover,
  custom = [],
}: any): MethodDecorator {
  const optionsOf = (given: unknown): any => (given === true ? undefined : given);
  const decorators = [
    retry && Retry(optionsOf(retry)),
    bulkhead && Bulkhead(optionsOf(bulkhead)),
    rateLimit && RateLimit(optionsOf(rateLimit)),
    fallback && Fallback(fallback.handler ?? fallback, { when: fallback.when }),
    breaker && CircuitBreaker(optionsOf(breaker)),
    deadline && Deadline(optionsOf(deadline)),
    hedge && Hedge(optionsOf(hedge)),
    cache && Cached(cache),
    failover && Failover(optionsOf(failover)),
    ...custom,
  ].filter(Boolean);
  return (...args) => decorators.forEach((decorator) => decorator(...args));
}

/** One method of the dependency "dep" in a real app, written in the given style. It runs the work it is given. */
export async function liveSubject(style: Style, policies: ExecuteOptions, options?: BreakwaterOptions) {
  const only = (wanted: Style): MethodDecorator => (style === wanted ? decorate(policies) : () => undefined);
  const run = async (work: Work) => work();

  @Injectable()
  @Dependency('dep')
  class Client {
    @only('promise')
    async promise(work: Work): Promise<unknown> {
      return work();
    }

    @only('observable')
    observable(work: Work): Observable<unknown> {
      return from(run(work));
    }

    @only('unannotated promise')
    barePromise(work: Work) {
      return run(work);
    }

    @only('unannotated observable')
    bareObservable(work: Work) {
      return from(run(work));
    }
  }

  const booted = await bootService(Client, { ...options, dependencies: { dep: {}, ...options?.dependencies } });
  // The boot names the options that only `execute` takes up.
  logs.length = 0;
  const { service, registry } = booted;
  const call = {
    promise: (work: Work) => service.promise(work),
    observable: (work: Work) => lastValueFrom(service.observable(work)),
    'unannotated promise': (work: Work) => service.barePromise(work),
    'unannotated observable': (work: Work) => lastValueFrom(service.bareObservable(work)),
    execute: (work: Work) => registry.execute('dep', () => run(work), policies),
  }[style] as (work: Work) => Promise<any>;
  const eventsOf = (type: string): any[] => booted.events.filter((event) => event.type === type);
  return { ...booted, call, dep: registry.get('dep'), eventsOf };
}

/** The same, on a fake clock. */
export async function subject(...args: Parameters<typeof liveSubject>) {
  // It boots at time 0, where the fake clock starts, so that its state does not depend on the age of the process.
  vi.useFakeTimers({ toFake: ['performance'] });
  const built = await liveSubject(...args).finally(() => vi.useRealTimers());
  fakeClock();
  return built;
}
