import assert from 'node:assert/strict';
import type { Mode } from 'nestjs-breakwater';
import { callers, type Case, type Contender, type Subject, type Work } from '../case.js';
import { ours, tally } from '../subjects/ours.js';
import { one, oneTurn, sometimesSlow } from '../subjects/work.js';
import { allFour, BARE, DECORATED } from './calls.js';

const LONG_QUEUE = 10_000;

function bare(name: string, work: Work, atOnce?: number): Contender {
  return { ...BARE, name, prepare: async () => callers(work, 1, atOnce) };
}

function inMode(mode: Mode): Case {
  return {
    name: mode,
    label: `Four decorators, \`mode: '${mode}'\``,
    prepare: () =>
      ours({
        options: { mode },
        call: allFour,
        async check({ registry }, subject) {
          const dependency = registry.get('dep');
          assert.equal(dependency.snapshot().mode, mode);
          // An open circuit refuses nothing in these modes.
          dependency.breaker.forceOpen();
          await subject.run(subject.atOnce);
        },
      }),
    against: [BARE, { ...DECORATED, label: 'enforced' }],
  };
}

async function withOtel(): Promise<Subject> {
  const { MeterProvider, MetricReader } = await import('@opentelemetry/sdk-metrics');
  const { BreakwaterOtelModule } = await import('nestjs-breakwater/otel');
  const reader = new (class extends MetricReader {
    protected async onForceFlush(): Promise<void> {}
    protected async onShutdown(): Promise<void> {}
  })();
  return ours({
    imports: [BreakwaterOtelModule.forRoot({ meterProvider: new MeterProvider({ readers: [reader] }) })],
    call: allFour,
    async check(_app, _subject, callsMade) {
      const metrics = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
      const calls = metrics.find(({ descriptor }) => descriptor.name === 'breakwater.calls');
      assert.equal(calls?.dataPoints[0]?.value, callsMade);
    },
  });
}

export const FEATURES: Case[] = [
  {
    name: 'limiter-free',
    label: '`@RateLimit`, with free permits',
    prepare: () => ours({ options: { rateLimit: { limit: 1e9 } }, call: ({ extras }) => extras.limited() }),
    against: [BARE],
  },
  {
    name: 'limiter-queue',
    label: '`@RateLimit`, with a queue of 10,000',
    prepare: () =>
      ours({
        options: { rateLimit: { limit: 500, windowMs: 10, queue: LONG_QUEUE } },
        atOnce: LONG_QUEUE,
        call: ({ extras }) => extras.limited(),
        async check(app, subject) {
          const { 'rate-limit-wait': waits = 0 } = await tally(app, subject, LONG_QUEUE);
          assert.ok(waits > LONG_QUEUE / 2, `Only ${waits} calls waited.`);
        },
      }),
    against: [bare('bare-10000', one, LONG_QUEUE)],
  },
  {
    name: 'hedge-fast',
    label: '`@Hedge`, when no call is slow',
    prepare: () => ours({ call: ({ extras }) => extras.hedged(oneTurn) }),
    against: [bare('bare-waiting', oneTurn)],
  },
  {
    name: 'hedge-slow',
    label: '`@Hedge`, when one call in 50 is slow',
    prepare: () =>
      ours({
        options: { hedge: { delayMs: 5 } },
        call: ({ extras }) => extras.hedged(sometimesSlow),
        check: async (app, subject) => assert.ok((await tally(app, subject, 10_000))['hedge-won'], 'No hedge won.'),
      }),
    against: [bare('bare-slow', sometimesSlow)],
  },
  inMode('observe'),
  inMode('off'),
  {
    name: 'otel',
    label: 'Four decorators, with OpenTelemetry metrics',
    prepare: withOtel,
    against: [{ ...DECORATED, label: 'no metrics' }],
  },
];
