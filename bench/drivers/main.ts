// What the hook on a driver adds to one statement. Short batches with and without it take turns, and the figure is
// the median of their differences, which another process's bursts hardly move.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { BreakwaterModule, DependencyRegistry } from 'nestjs-breakwater';
import { hardwareLine } from '../support/hardware.js';
import { median } from '../support/statistics.js';
import { markdownTable } from '../support/table.js';
import type { DriverCase, Hook } from './case.js';
import { SQL_CASES } from './sql.js';
import { STORE_CASES } from './stores.js';

const CASES: readonly DriverCase[] = [...SQL_CASES, ...STORE_CASES];
const BATCH = 100;
const WARM_UP = 200;
const PAIRS = 600;

type Around = (work: () => Promise<number>) => Promise<number>;

const hooks = CASES.map((driver) => ({ driver, hook: driver.prepare() }));

@Module({ imports: [BreakwaterModule.forRoot()] })
class BenchModule {}
const app = await NestFactory.createApplicationContext(BenchModule, { logger: ['warn', 'error'] });
const registry = app.get(DependencyRegistry);

const inCall: Around = (work) => registry.execute('db', work, { retry: true });
const outside: Around = (work) => work();
let sent = 0;

async function microsecondsEach(hook: Hook, method: unknown, textOf: (n: number) => string): Promise<number> {
  const texts = Array.from({ length: BATCH }, () => textOf(sent++));
  hook.owner[hook.method] = method;
  const start = performance.now();
  for (const text of texts) hook.send(text);
  // What a hook does when a promise settles counts too.
  await new Promise((resolve) => process.nextTick(resolve));
  return ((performance.now() - start) * 1000) / BATCH;
}

async function addedBy(hook: Hook, textOf: (n: number) => string, around: Around): Promise<string> {
  const patched = hook.owner[hook.method];
  if (patched === hook.plain) throw new Error(`${hook.method} was not patched`);
  const differences: number[] = [];
  for (let pair = 0; pair < WARM_UP + PAIRS; pair++) {
    const without = await around(() => microsecondsEach(hook, hook.plain, textOf));
    differences.push((await around(() => microsecondsEach(hook, patched, textOf))) - without);
  }
  return `${median(differences.slice(WARM_UP)).toFixed(1)} µs`;
}

const rows: string[][] = [];
for (const { driver, hook } of hooks) {
  for (const [name, textOf] of Object.entries(driver.workloads)) {
    rows.push([driver.label, name, await addedBy(hook, textOf, inCall), await addedBy(hook, textOf, outside)]);
  }
}
console.log(`${markdownTable(['Driver', 'Statement', 'Inside a call', 'Outside'], rows)}\n\n${hardwareLine()}`);
await app.close();
