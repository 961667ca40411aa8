import assert from 'node:assert/strict';
import type { DynamicModule } from '@nestjs/common';
import type { DependencyOptions } from 'nestjs-breakwater';
import { callers, type Subject } from '../case.js';
import type { App } from './app.js';

/** A protected call, and how to tell that it worked. */
export interface Use {
  readonly options?: DependencyOptions;
  readonly imports?: DynamicModule[];
  readonly atOnce?: number;
  /** Default 1. */
  readonly expected?: unknown;
  before?(app: App): unknown;
  call(app: App): Promise<unknown>;
  /** Default: `allSucceed`. */
  check?(app: App, subject: Subject, callsMade: number): void | Promise<void>;
}

/** Makes more calls, and counts their events by type and their ends by outcome. A listener would slow the timed ones. */
export async function tally({ registry }: App, subject: Subject, calls: number): Promise<Record<string, number>> {
  const counts: Record<string, number> = {};
  const count = (name: string): void => void (counts[name] = (counts[name] ?? 0) + 1);
  registry.events.subscribe(({ type }) => count(type));
  registry.traffic.subscribe((event) => event.type === 'call' && count(event.outcome));
  await subject.run(calls);
  return counts;
}

/** The calls do go through the policies, and leave no slot taken. */
export async function allSucceed(app: App, subject: Subject): Promise<void> {
  assert.equal((await tally(app, subject, subject.atOnce)).success, subject.atOnce);
  for (const { breaker, bulkhead } of Object.values(app.registry.snapshot())) {
    assert.deepEqual([breaker.state, breaker.failures, bulkhead.active, bulkhead.queued], ['closed', 0, 0, 0]);
  }
}

export async function ours(use: Use): Promise<Subject> {
  const { options, imports, atOnce, expected = 1, before, call, check = allSucceed } = use;
  const app = await (await import('./app.js')).startApp(options, imports);
  await before?.(app);
  const subject = callers(() => call(app), expected, atOnce);
  return { ...subject, check: (callsMade) => check(app, subject, callsMade) };
}
