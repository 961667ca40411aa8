import type { DependencyRegistry } from 'nestjs-breakwater';
import { expect } from 'vitest';
import { boot } from '../support/app.js';

/** Each target's `[outside, noDeadline]`. */
export const countsOf = (registry: DependencyRegistry) =>
  Object.fromEntries(registry.describe().unprotected.map((row) => [row.target, [row.outside, row.noDeadline]]));

export type Send = () => unknown;

/** Opens a client in a running application, and makes one call outside, two with no deadline and three with one. */
export async function expectCounted(kind: string, target: () => string, open: () => Send | Promise<Send>) {
  const { registry } = await boot({});
  const send = await open();
  const work = async () => void (await send());
  await registry.execute('dep', work, { deadline: 20_000 });
  await work();
  await Promise.all([
    ...[1, 2].map(() => registry.execute('dep', work, { retry: true })),
    ...[1, 2].map(() => registry.execute('dep', work, { deadline: 20_000 })),
  ]);
  expect(registry.describe().unprotected).toEqual([{ kind, target: target(), outside: 1, noDeadline: 2 }]);
}
