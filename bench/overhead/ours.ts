import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  BreakwaterModule,
  type BreakwaterOptions,
  Bulkhead,
  CircuitBreaker,
  Deadline,
  Dependency,
  DependencyRegistry,
  Retry,
} from 'nestjs-breakwater';
import { Observable, of } from 'rxjs';
import { LIMIT, TIMEOUT_MS, type Work } from './settings.js';

@Injectable()
@Dependency('dep')
export class Client {
  @Deadline(TIMEOUT_MS)
  @Retry()
  @CircuitBreaker()
  @Bulkhead({ limit: LIMIT })
  async all(work: Work): Promise<unknown> {
    return work();
  }

  @Deadline(TIMEOUT_MS)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  async one(): Promise<number> {
    return 1;
  }

  @Deadline(TIMEOUT_MS)
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  observable(): Observable<number> {
    return of(1);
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

export async function startOurs(
  options?: BreakwaterOptions,
): Promise<{ client: Client; registry: DependencyRegistry }> {
  @Module({ imports: [BreakwaterModule.forRoot(options)], providers: [Client] })
  class BenchModule {}
  const app = await NestFactory.createApplicationContext(BenchModule, { logger: false });
  return { client: app.get(Client), registry: app.get(DependencyRegistry) };
}
