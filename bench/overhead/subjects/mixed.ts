import assert from 'node:assert/strict';
import { currentCall, withCallContext } from 'nestjs-breakwater';
import { from, lastValueFrom } from 'rxjs';
import { LIMIT, TIMEOUT_MS } from '../settings.js';
import type { App } from './app.js';

const ROUNDS = 300;

/** Shows the compiler the variety of a real application, which it then cannot specialise for one method. */
export async function mix({ client, registry }: App): Promise<void> {
  for (let round = 0; round < ROUNDS; round++) {
    await lastValueFrom(client.observable(2));
    await lastValueFrom(from(client.generator(2)));
    await client.all(async () => currentCall()?.signal);
    await client.all(() => client.one());
    await assert.rejects(client.all(() => Promise.reject(new TypeError('A bug, which no breaker counts.'))));
    await withCallContext({ timeoutMs: TIMEOUT_MS }, () => client.breaker());
    await registry.execute('dep', async () => 1, { deadline: TIMEOUT_MS, retry: true });
    await Promise.all(Array.from({ length: LIMIT + 1 }, () => client.one()));
  }
}
