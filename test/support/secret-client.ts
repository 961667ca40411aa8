import { Injectable } from '@nestjs/common';
import { CircuitBreaker, Deadline, Dependency, Retry } from 'nestjs-breakwater';
import { never } from './time.js';

/** A provider whose dependency's name must never reach a caller. */
@Injectable()
@Dependency('secret-name')
export class Client {
  @Retry({ delayMs: 0 })
  @CircuitBreaker()
  async run(work: () => unknown): Promise<any> {
    return work();
  }

  @Deadline(20)
  async hang() {
    return never();
  }
}
