import { context, type Span } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import type { ExecuteOptions } from 'nestjs-breakwater';
import { BreakwaterOtelModule, type BreakwaterOtelOptions } from 'nestjs-breakwater/otel';
import { lastValueFrom, Subject } from 'rxjs';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { refused } from '../support/errors.js';
import { deferred, never } from '../support/time.js';

beforeAll(() => void context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable()));
afterAll(() => context.disable());

// On the real clock, since a fake timer does not carry the async context of whoever set it.
async function traced(options?: BreakwaterOtelOptions) {
  const exporter = new InMemorySpanExporter();
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer('test');
  const { registry } = await boot({ imports: [BreakwaterOtelModule.forRoot(options)] });
  const inSpan = (name: string, work: () => unknown) =>
    tracer.startActiveSpan(name, async (span: Span) => {
      await Promise.allSettled([work()]);
      span.end();
    });
  const eventsOf = (name: string) => exporter.getFinishedSpans().find((span) => span.name === name)!.events;
  return {
    registry,
    inSpan,
    eventsOf,
    call: (span: string, work: () => unknown, policies: ExecuteOptions) =>
      inSpan(span, () => registry.execute('dep', async () => work(), policies)),
    namesOf: (span: string) => eventsOf(span).map(({ name }) => name.replace('breakwater.', '')),
  };
}

const fail = () => Promise.reject(refused());
const SOURCE = { 'breakwater.dependency': 'dep', 'breakwater.method': 'execute' };
const retry = { delayMs: 5, jitter: 'none' } as const;

it('puts each retry on its own caller’s span, across backoffs that share a timer', async () => {
  const { call, eventsOf, namesOf } = await traced();
  await Promise.all([call('a', fail, { retry }), call('b', fail, { retry, fallback: () => 1 })]);
  expect(eventsOf('a').map(({ name, attributes }) => [name, attributes])).toEqual([
    ['breakwater.retry', { ...SOURCE, 'breakwater.attempt': 2, 'breakwater.delay': 0.005 }],
    ['breakwater.retry', { ...SOURCE, 'breakwater.attempt': 3, 'breakwater.delay': 0.01 }],
    ['breakwater.retry_withheld', { ...SOURCE, 'breakwater.attempt': 3, 'breakwater.reason': 'attempts' }],
  ]);
  expect(namesOf('b')).toEqual(['retry', 'retry', 'retry_withheld', 'fallback']);
});

it('puts a timeout on the span of the call that ran out', async () => {
  const { call, eventsOf } = await traced();
  await Promise.all([call('a', never, { deadline: 200 }), call('b', never, { deadline: { attemptMs: 200 } })]);
  const timeout = (limit: string) => ({
    name: 'breakwater.timeout',
    attributes: { ...SOURCE, 'breakwater.limit': limit, 'breakwater.duration': 0.2 },
  });
  expect(eventsOf('a')).toMatchObject([timeout('call')]);
  expect(eventsOf('b')).toMatchObject([timeout('attempt')]);
});

it('puts a refusal after a wait in the queue on the waiter’s span', async () => {
  const { call, eventsOf } = await traced();
  const gate = deferred();
  const bulkhead = { limit: 1, maxWaitMs: 5 };
  const holder = call('holder', () => gate.promise, { bulkhead });
  await Promise.all([call('a', fail, { bulkhead }), call('b', fail, { bulkhead })]);
  gate.resolve();
  await holder;
  const refusal = { name: 'breakwater.refusal', attributes: { ...SOURCE, 'breakwater.reason': 'bulkhead-full' } };
  expect([eventsOf('holder'), eventsOf('a'), eventsOf('b')]).toMatchObject([[], [refusal], [refusal]]);
});

it('puts nothing on the span of the call that freed the slot and opened the circuit', async () => {
  const { call, eventsOf } = await traced();
  const policies = { bulkhead: { limit: 1, maxWaitMs: 60_000 }, breaker: { minCalls: 1 } };
  await Promise.all([call('holder', fail, policies), call('waiter', fail, policies)]);
  expect(eventsOf('holder')).toEqual([]);
  expect(eventsOf('waiter')).toMatchObject([{ attributes: { 'breakwater.reason': 'circuit-open' } }]);
});

it('finds the caller when an Observable fails in another’s context, as on a shared connection', async () => {
  const { registry, inSpan, namesOf } = await traced();
  const connection = new Subject();
  const caller = inSpan('caller', () => lastValueFrom(registry.execute('dep', () => connection, { retry })));
  await inSpan('other', () => connection.error(refused()));
  await caller;
  expect([namesOf('caller'), namesOf('other')]).toEqual([['retry', 'retry', 'retry_withheld'], []]);
});

it('adds none when told not to', async () => {
  const { call, eventsOf } = await traced({ spanEvents: 'false' });
  await call('a', fail, { retry });
  expect(eventsOf('a')).toEqual([]);
});
