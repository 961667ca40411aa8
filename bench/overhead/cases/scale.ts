import assert from 'node:assert/strict';
import type { INestApplicationContext } from '@nestjs/common';
import { callers, type Case, type Subject, type Work } from '../case.js';
import { TIMEOUT_MS } from '../settings.js';
import { one } from '../subjects/work.js';

const METHODS_PER_PROVIDER = 10;

async function importNest(): Promise<boolean> {
  await import('reflect-metadata');
  await import('@nestjs/common');
  return 'NestFactory' in (await import('@nestjs/core'));
}

const importBoth = async (): Promise<boolean> =>
  (await importNest()) && 'BreakwaterModule' in (await import('nestjs-breakwater'));

/** Times defining the providers, each a dependency of its own, and starting the app. The imports come before. */
async function boot(methods: number, decorated: boolean): Promise<Subject> {
  await importNest();
  const { Injectable } = await import('@nestjs/common');
  const { NestFactory } = await import('@nestjs/core');
  const library = decorated ? await import('nestjs-breakwater') : undefined;
  const names = Array.from({ length: METHODS_PER_PROVIDER }, (_, index) => `method${index}`);

  function defineProvider(_: unknown, index: number): new () => object {
    class Provider {}
    for (const name of names) {
      const policies = library
        ? [library.Deadline(TIMEOUT_MS), library.Retry(), library.CircuitBreaker(), library.Bulkhead()]
        : [];
      const method = { value: async () => 1, configurable: true, writable: true };
      const descriptor = Reflect.decorate(policies as MethodDecorator[], Provider.prototype, name, method);
      Object.defineProperty(Provider.prototype, name, descriptor);
    }
    library?.Dependency(`dep-${index}`)(Provider);
    Injectable()(Provider);
    return Provider;
  }

  let providers: (new () => object)[];
  let app: INestApplicationContext;
  return {
    atOnce: 1,
    async run() {
      providers = Array.from({ length: methods / METHODS_PER_PROVIDER }, defineProvider);
      const root = { module: class Root {}, providers, imports: library ? [library.BreakwaterModule.forRoot()] : [] };
      app = await NestFactory.createApplicationContext(root, { logger: false, abortOnError: false });
    },
    async check() {
      for (const provider of providers) {
        for (const name of names) assert.equal(await app.get<object, Record<string, Work>>(provider)[name]?.(), 1);
      }
      if (!library) return;
      const counted = Object.values(app.get(library.DependencyRegistry).snapshot()).map(({ breaker }) => breaker.calls);
      assert.deepEqual(counted, Array(providers.length).fill(METHODS_PER_PROVIDER));
    },
  };
}

/** Each dependency has been called, so that it has state to report. */
async function snapshot(dependencies: number): Promise<Subject> {
  const { registry } = await (await import('../subjects/app.js')).startApp();
  const policies = { deadline: TIMEOUT_MS, retry: true, breaker: true, bulkhead: true };
  for (let index = Object.keys(registry.snapshot()).length; index < dependencies; index++) {
    await registry.execute(`dep-${index}`, one, policies);
  }
  const last = `dep-${dependencies - 1}`;
  return {
    ...callers(async () => registry.snapshot()[last]?.name, last, 1),
    check: () => assert.equal(Object.keys(registry.snapshot()).length, dependencies),
  };
}

export const SCALE: Case[] = [
  {
    name: 'import',
    label: 'Importing Nest and the library',
    pace: 'cold',
    prepare: async () => callers(importBoth, true, 1),
    against: [
      { name: 'bare-import', label: 'Nest alone', pace: 'cold', prepare: async () => callers(importNest, true, 1) },
    ],
  },
  ...[10, 1000].map((methods): Case => ({
    name: `boot-${methods}`,
    label: `Booting with ${methods.toLocaleString('en')} decorated methods`,
    pace: 'cold',
    prepare: () => boot(methods, true),
    against: [{ name: `bare-boot-${methods}`, label: 'no module', pace: 'cold', prepare: () => boot(methods, false) }],
  })),
  ...[10, 10_000].map((dependencies): Case => ({
    name: `snapshot-${dependencies}`,
    label: `A snapshot of ${dependencies.toLocaleString('en')} dependencies`,
    prepare: () => snapshot(dependencies),
    against: [],
  })),
];
