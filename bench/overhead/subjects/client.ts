import 'reflect-metadata';
import { Injectable } from '@nestjs/common';
import {
  Bulkhead,
  Cached,
  CircuitBreaker,
  Deadline,
  Dependency,
  Failover,
  Hedge,
  RateLimit,
  Resilient,
  Retry,
} from 'nestjs-breakwater';
import { Observable, range } from 'rxjs';
import type { Work } from '../case.js';
import { TIMEOUT_MS } from '../settings.js';

/** The numbers of the bulkhead and the rate limit come from each case's configuration. */
@Injectable()
@Dependency('dep')
export class Client {
  @Deadline(TIMEOUT_MS)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  async one(_tenant?: string): Promise<number> {
    return 1;
  }

  @Deadline(TIMEOUT_MS)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  async all(work: Work): Promise<unknown> {
    return work();
  }

  @Deadline(TIMEOUT_MS)
  @Retry({ idempotencyKey: true })
  @CircuitBreaker()
  @Bulkhead()
  async keyed(work: Work): Promise<unknown> {
    return work();
  }

  @Deadline(TIMEOUT_MS)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  observable(values: number): Observable<number> {
    return range(1, values);
  }

  @Deadline(TIMEOUT_MS)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  async *generator(values: number): AsyncGenerator<number> {
    for (let value = 1; value <= values; value++) yield value;
  }

  @Resilient({ deadline: TIMEOUT_MS })
  async resilient(): Promise<number> {
    return 1;
  }

  @Deadline(TIMEOUT_MS)
  async deadline(): Promise<number> {
    return 1;
  }

  @Retry()
  async retry(): Promise<number> {
    return 1;
  }

  @CircuitBreaker()
  async breaker(): Promise<number> {
    return 1;
  }

  @Bulkhead()
  async bulkhead(): Promise<number> {
    return 1;
  }
}

/** Apart from `Client`, so that its dependency has only the four usual policies. */
@Injectable()
@Dependency('extras')
export class Extras {
  @RateLimit()
  async limited(): Promise<number> {
    return 1;
  }

  @Cached({ key: (key: string) => key })
  @Resilient({ deadline: TIMEOUT_MS })
  async cached(_key: string, load: Work): Promise<unknown> {
    return load();
  }

  @Failover({ targets: ['eu', 'us'] })
  @Resilient({ deadline: TIMEOUT_MS })
  async failsOver(): Promise<number> {
    return 1;
  }

  @Hedge({ idempotent: true })
  async hedged(work: Work): Promise<unknown> {
    return work();
  }
}
