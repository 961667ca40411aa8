import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Controller, Post } from '@nestjs/common';
import { type ExecuteOptions, Idempotent, withCallContext } from 'nestjs-breakwater';
import { BreakwaterOtelModule } from 'nestjs-breakwater/otel';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { serve } from '../support/app.js';
import { afterTest } from '../support/cleanup.js';
import { refused } from '../support/errors.js';
import { hasProgram } from '../support/programs.js';
import { advance, fakeClock, never, settle, times, track } from '../support/time.js';
import { startPrometheus } from './prometheus.js';

const FILE = fileURLToPath(new URL('../../docs/alerts.yml', import.meta.url));
const rules: any[] = parse(readFileSync(FILE, 'utf8')).groups.flatMap((group: any) => group.rules);

/** A metric, its labels, and its values, one a minute. */
type Series = [name: string, labels: Record<string, string>, values: string];

const ofCatalog = (name: string, labels: object, values: string): Series => [
  name,
  { dependency: 'catalog', ...labels },
  values,
];
const perMinute = (name: string, count: number, labels = {}) => ofCatalog(`${name}_total`, labels, `0+${count}x30`);
const calls = (count: number, outcome = 'success') => perMinute('calls', count, { outcome });
const refusals = (count: number, reason: string) => perMinute('refusals', count, { reason });
const withheld = (reason: string) => perMinute('retry_withheld', 1, { reason });
const circuit = (state: string, values = '1x30') => ofCatalog('circuit_state', { state }, values);
const fullness = (limit: string, value: number): Series => ['idempotency_fullness', { limit }, `${value}x30`];

/** Each case is judged at minute 20. */
const CASES: Record<string, { summary: string; labels: object; firing: Series[]; quiet: Record<string, Series[]> }> = {
  BreakwaterCircuitOpen: {
    summary: 'The circuit of catalog is refusing calls on 1 replica(s).',
    labels: { severity: 'critical', breakwater_dependency: 'catalog' },
    firing: [circuit('open', '1x18 0 1'), circuit('half-open', '0x18 1 0'), refusals(10, 'circuit-open')],
    quiet: {
      'no one calls': [circuit('half-open'), refusals(0, 'circuit-open')],
      'only a partition is open': [circuit('closed'), circuit('open', '0x30'), refusals(10, 'circuit-open')],
      'it has just opened': [circuit('open', '0x18 1 1'), refusals(10, 'circuit-open')],
    },
  },
  BreakwaterCallsFailing: {
    summary: '10% of calls to catalog fail or run out of time.',
    labels: { severity: 'critical', breakwater_dependency: 'catalog' },
    firing: [calls(90), calls(5, 'failure'), calls(5, 'deadline')],
    quiet: {
      'few fail': [calls(96), calls(4, 'failure')],
      'the answers are 404': [calls(50), calls(50, 'rejected')],
      'there is hardly any traffic': [calls(2), calls(1, 'failure')],
    },
  },
  BreakwaterCallsShed: {
    summary: '10% of calls to catalog are refused: circuit-open.',
    labels: { severity: 'critical', breakwater_dependency: 'catalog', breakwater_reason: 'circuit-open' },
    firing: [calls(100), refusals(10, 'circuit-open'), circuit('open', '0x30'), refusals(1, 'rate-limited')],
    quiet: {
      'few are refused': [calls(100), refusals(4, 'bulkhead-full')],
      'the whole circuit is open, which has its own alert': [calls(100), refusals(50, 'circuit-open'), circuit('open')],
      'there is hardly any traffic': [calls(3), refusals(1, 'rate-limited')],
    },
  },
  BreakwaterTimeouts: {
    summary: 'Timeouts are at 10% of calls to catalog.',
    labels: { severity: 'warning', breakwater_dependency: 'catalog' },
    firing: [calls(100), perMinute('timeouts', 10, { limit: 'attempt' })],
    quiet: { 'few time out': [calls(100), perMinute('timeouts', 4, { limit: 'attempt' })] },
  },
  BreakwaterFallbacksServing: {
    summary: '10% of calls to catalog go to a fallback.',
    labels: { severity: 'warning', breakwater_dependency: 'catalog' },
    firing: [calls(100), perMinute('fallbacks', 10)],
    quiet: { 'few fall back': [calls(100), perMinute('fallbacks', 4)] },
  },
  BreakwaterRetryBudgetSpent: {
    summary: 'The retry budget of catalog is withholding retries.',
    labels: { severity: 'warning', breakwater_dependency: 'catalog' },
    firing: [withheld('budget')],
    quiet: {
      'the attempts ran out': [withheld('attempts')],
      'it was one burst': [ofCatalog('retry_withheld_total', { reason: 'budget' }, '0x17 50x10')],
    },
  },
  BreakwaterOverloaded: {
    summary: '1 replica(s) have more requests than they can serve, and shed the lowest priorities.',
    labels: { severity: 'warning' },
    firing: [['inbound_overloaded', {}, '1x30']],
    quiet: { 'it was short': [['inbound_overloaded', {}, '0x17 1x10']] },
  },
  BreakwaterCriticalRequestsShed: {
    summary: 'Critical requests are being shed.',
    labels: { severity: 'critical' },
    firing: [perMinute('inbound_shed', 60, { priority: 'critical' })],
    quiet: { 'only lower ones are': [perMinute('inbound_shed', 600, { priority: 'normal' })] },
  },
  BreakwaterIdempotencyStoreFilling: {
    summary: 'The idempotency store, or one caller, is at 85% of its limit on bytes.',
    labels: { severity: 'warning', breakwater_limit: 'bytes' },
    firing: [fullness('bytes', 0.85), fullness('records', 0.1)],
    quiet: { 'there is room': [fullness('bytes', 0.7), fullness('records', 0.7)] },
  },
  BreakwaterIdempotencyStoreFull: {
    summary: 'The idempotency store, or one caller, is out of room for keys.',
    labels: { severity: 'critical' },
    firing: [fullness('records', 1)],
    quiet: { 'only responses are dropped': [fullness('bytes', 1), fullness('records', 0.9)] },
  },
};

const isOfPolicy = ([name]: Series) => !/^(calls|idempotency)_/.test(name);
const observed = ([name, labels, values]: Series): Series => [name, { ...labels, mode: 'observe' }, values];

function promtoolTest(name: string, alertname: string, input: Series[], alerts: object[] = []) {
  return {
    name,
    interval: '1m',
    input_series: input.map(([metric, labels, values]) => {
      const own = Object.entries(labels).map(([label, value]) => `breakwater_${label}="${value}"`);
      return { series: `breakwater_${metric}{job="shop",${own}}`, values };
    }),
    alert_rule_test: [{ eval_time: '20m', alertname, exp_alerts: alerts }],
  };
}

function expectPromtool(...args: string[]) {
  const { status, stdout, stderr } = spawnSync('promtool', args, { encoding: 'utf8' });
  expect(status, stdout + stderr).toBe(0);
}

describe.runIf(hasProgram('promtool'))('the alert rules, in promtool', () => {
  it('are valid', () => expectPromtool('check', 'rules', '--lint-fatal', FILE));

  it.each(rules)('$alert fires when it should, and only then', ({ alert, annotations }) => {
    const { summary, labels, firing, quiet } = CASES[alert]!;
    const expected = { exp_labels: { job: 'shop', ...labels }, exp_annotations: { ...annotations, summary } };
    const tests = [
      promtoolTest('firing', alert, firing, [expected]),
      ...Object.entries(quiet).map(([name, input]) => promtoolTest(name, alert, input)),
    ];
    if (firing.some(isOfPolicy)) {
      const input = firing.map((series) => (isOfPolicy(series) ? observed(series) : series));
      tests.push(promtoolTest('the policies are observed', alert, input));
    }
    const folder = mkdtempSync(join(tmpdir(), 'breakwater-alerts-'));
    afterTest(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, 'test.yml'), stringify({ rule_files: [FILE], tests }));
    expectPromtool('test', 'rules', join(folder, 'test.yml'));
  });
});

@Controller()
class Orders {
  @Post()
  @Idempotent()
  create() {}
}

/** A scrape of an application in which everything that the rules look for has happened. */
async function scrapeAfterTrouble() {
  const { meterProvider, scrape } = await startPrometheus();
  const { app, registry, url } = await serve(
    { imports: [BreakwaterOtelModule.forRoot({ meterProvider })], controllers: [Orders] },
    {
      inbound: { shed: true, trustDeadline: true, priority: () => 'critical' },
      defaults: { waiting: { max: 1 } },
      dependencies: {
        down: { budget: { maxFailureRate: 0.2 } },
        trial: { mode: 'observe', budget: { capacity: 1, refillPerSecond: 0 } },
        poor: { budget: { capacity: 1, refillPerSecond: 0 } },
      },
    },
  );
  // The second request is read in the turn that the first has filled, so it waits, and has no time for that.
  app.getHttpServer().once('request', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50));
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  const get = (header) => `GET / HTTP/1.1\r\nhost: shop\r\n${header}\r\n\r\n`;
  socket.write(get('accept: */*') + get('x-request-timeout-ms: 0'));
  await firstValueFrom(registry.events);
  socket.destroy();
  fakeClock();
  const run = (name: string, work: () => Promise<unknown>, policies: ExecuteOptions) =>
    settle(registry.execute(name, work, policies));
  const fail = () => Promise.reject(refused());
  await run('poor', fail, { retry: true });
  await run('regions', fail, { failover: { targets: ['eu', 'us'] } });
  await run('poor', fail, { fallback: () => 'spare' });
  for (let i = 0; i < 10; i++) await run('down', fail, { retry: true });
  for (let i = 0; i < 2; i++) {
    await run('slow', never, { deadline: 10, bulkhead: { limit: 1, queue: 0 } });
    await run('metered', async () => 1, { rateLimit: { limit: 1, windowMs: 600_000, maxWaitMs: 0 } });
  }
  for (let i = 0; i < 2; i++) await run('trial', fail, { retry: true, fallback: () => 'spare' });
  await run('trial', never, { deadline: 10 });
  registry.get('trial').breaker.forceOpen();
  await run('trial', fail, { breaker: true });
  registry.get('down').breaker.forceOpen();
  await run('down', fail, { breaker: true });
  const patiently = () => withCallContext({ wait: true }, () => registry.execute('down', fail, { breaker: true }));
  times(2, () => track(patiently()));
  await advance();
  vi.useRealTimers();
  return scrape();
}

describe('the alert rules, against the real exporter', () => {
  it('name only metrics, labels and values that it gives', async () => {
    const { samples } = await scrapeAfterTrouble();
    for (const { alert, expr, annotations } of rules) {
      const selectors = [...expr.matchAll(/\((breakwater_\w+)(?:\{(.*?)\})?[[)](?! group_left)/g)];
      expect(selectors, alert).not.toEqual([]);
      // A process sheds or observes, and never both. The shedder's own tests see the label.
      const known = new Set<string>(expr.includes('inbound') ? ['mode'] : []);
      for (const [, metric, matchers = ''] of selectors) {
        const series = samples.filter(({ name }) => `breakwater_${name}` === metric);
        expect(series, metric).not.toEqual([]);
        for (const name of [series[0]!.name!, ...series.flatMap(({ labels }) => Object.keys(labels))]) known.add(name);
        for (const [, label, values] of matchers.matchAll(/breakwater_(\w+)(?:=~?|!=)"(.*?)"/g)) {
          const given = series.map(({ labels }) => labels[label]);
          if (label === 'mode' && metric.includes('inbound')) continue;
          for (const value of values.split('|')) expect(given, `${metric} ${label}`).toContain(value);
        }
      }
      for (const [, name] of (expr + annotations.summary).matchAll(/breakwater_(\w+)/g))
        expect(known, alert).toContain(name);
      for (const [, metric] of annotations.description.matchAll(/breakwater_(\w+)/g)) {
        expect(
          samples.map(({ name }) => name!.replace(/_bucket$/, '')),
          alert,
        ).toContain(metric);
      }
    }
  });
});
