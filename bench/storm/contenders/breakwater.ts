import { Injectable } from '@nestjs/common';
import {
  breakwaterFetch,
  BreakwaterModule,
  type BreakwaterOptions,
  Bulkhead,
  CircuitBreaker,
  Deadline,
  Dependency,
  Retry,
} from 'nestjs-breakwater';
import { bodyOf, type Client, type Contender } from './contender.js';

function breakwaterWith(label: string, options?: BreakwaterOptions): Contender {
  return {
    label,
    imports: () => [BreakwaterModule.forRoot(options)],
    provide(dependency, { callMs, attemptMs }) {
      @Injectable()
      @Dependency(dependency)
      class ProtectedClient implements Client {
        @Deadline({ ms: callMs, attemptMs })
        @Retry()
        @CircuitBreaker()
        @Bulkhead()
        async get(url: string): Promise<string> {
          return bodyOf(breakwaterFetch(url));
        }
      }
      return { provide: dependency, useClass: ProtectedClient };
    },
  };
}

/** All four decorators on their defaults. */
export const breakwater = breakwaterWith('breakwater');

/** The same, to show what jitter does. */
export const breakwaterWithoutJitter = breakwaterWith('breakwater, no jitter', {
  defaults: { retry: { jitter: 'none' } },
});
