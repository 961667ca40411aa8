import { Inject, Injectable, Module } from '@nestjs/common';
import { metrics } from '@opentelemetry/api';
import { DependencyRegistry } from 'nestjs-breakwater';
import { BreakwaterOtelModule } from 'nestjs-breakwater/otel';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { boot, compile } from '../support/app.js';
import { startPrometheus } from './prometheus.js';

const OPTIONS = { dependencies: { dep: {} } };
const call = (registry: DependencyRegistry) => registry.execute('dep', async () => 1);

afterEach(() => metrics.disable());

describe('the global provider', () => {
  it('is used when the SDK started before the app', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    metrics.setGlobalMeterProvider(meterProvider);
    await call((await boot({ imports: [BreakwaterOtelModule] })).registry);
    expect((await scrape()).by('calls_total')).toEqual({ dep: 1 });
  });

  it('is found with no call when the SDK starts during the boot', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    const sdk = { provide: 'sdk', useValue: { onModuleInit: () => metrics.setGlobalMeterProvider(meterProvider) } };
    await boot({ imports: [BreakwaterOtelModule], providers: [sdk] }, OPTIONS);
    expect((await scrape()).by('bulkhead_limit')).toEqual({ dep: 25 });
  });

  it('is found at the next call when the SDK starts later', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    const { registry } = await boot({ imports: [BreakwaterOtelModule] });
    await call(registry);
    metrics.setGlobalMeterProvider(meterProvider);
    await call(registry);
    const { by } = await scrape();
    expect([by('calls_total'), by('bulkhead_limit')]).toEqual([{ dep: 1 }, { dep: 25 }]);
  });

  it('gives way to the one in the options', async () => {
    const [global, own] = [await startPrometheus(), await startPrometheus()];
    metrics.setGlobalMeterProvider(global.meterProvider);
    @Module({ providers: [{ provide: 'meters', useValue: own.meterProvider }], exports: ['meters'] })
    class Meters {}
    const otel = BreakwaterOtelModule.forRootAsync({
      imports: [Meters],
      inject: ['meters'],
      useFactory: (meterProvider) => ({ meterProvider }),
    });
    await call((await boot({ imports: [otel] })).registry);
    expect((await own.scrape()).by('calls_total')).toEqual({ dep: 1 });
    expect((await global.scrape()).samples).toEqual([]);
  });
});

describe('the module', () => {
  it('counts a call made while the app starts', async () => {
    @Injectable()
    class Warmer {
      constructor(@Inject(DependencyRegistry) private readonly registry: DependencyRegistry) {}
      onModuleInit = () => call(this.registry);
    }
    @Module({ providers: [Warmer] })
    class Early {}
    const { meterProvider, scrape } = await startPrometheus();
    await boot({ imports: [Early, BreakwaterOtelModule.forRoot({ meterProvider })] });
    expect((await scrape()).by('calls_total')).toEqual({ dep: 1 });
  });

  it('stops counting and reading at shutdown', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    const { app, registry } = await boot({ imports: [BreakwaterOtelModule.forRoot({ meterProvider })] });
    const snapshot = vi.spyOn(registry, 'snapshot');
    await call(registry);
    expect(snapshot).not.toHaveBeenCalled();
    await scrape();
    await app.close();
    await call(registry);
    expect((await scrape()).by('calls_total')).toEqual({ dep: 1 });
    expect(snapshot).toHaveBeenCalledOnce();
  });

  it('reports nothing unless it is imported', async () => {
    const { meterProvider, scrape } = await startPrometheus();
    metrics.setGlobalMeterProvider(meterProvider);
    const { registry } = await boot({});
    await call(registry);
    expect((await scrape()).samples).toEqual([]);
    expect(registry.table.runtime.traffic.hasListeners).toBe(false);
  });

  it.each([
    [[BreakwaterOtelModule, BreakwaterOtelModule.forRoot()], /imported twice/],
    [
      [BreakwaterOtelModule.forRoot({ meterProvider: {} as any })],
      /"meterProvider" is \{\}, but must be a MeterProvider/,
    ],
    [[BreakwaterOtelModule.forRoot({ meter: 1 } as any)], /unknown option "meter". Use one of: meterProvider/],
  ])('fails the boot on a mistake (%#)', async (imports, message) => {
    await expect(compile({ imports })).rejects.toThrow(message);
  });
});
