import { breakwaterFetch, markWrite, MemoryStore } from 'nestjs-breakwater';
import { expect, it, vi } from 'vitest';
import { digest } from '../../lib/idempotency/digest.js';
import { payloadOf } from '../../lib/idempotency/payload.js';
import { connectionReset } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { answer, startServer } from '../support/server.js';
import { deferred, sleep } from '../support/time.js';
import { payments, post, postWhenFree, sha256 } from './support.js';

const refusingServer = async () => (await startServer(answer(429))).url;

it.each([
  ['says nothing', () => new Error('says nothing'), 2],
  ['is a failure of its own', connectionReset, 1],
])('after a refusal, a handler runs again only if its error is that refusal: it %s', async (_, error, runs) => {
  const origin = await refusingServer();
  const { url, state } = await payments(new MemoryStore(), async () => {
    await breakwaterFetch(origin);
    throw error();
  });
  await post(url);
  await postWhenFree(url);
  expect(state.runs).toBe(runs);
});

it('a key that is taken back after a late write has an unknown outcome', async () => {
  const [origin, late] = [await refusingServer(), deferred()];
  const { url, state } = await payments(new MemoryStore(), async () => {
    void late.promise.then(() => markWrite());
    await breakwaterFetch(origin);
    throw new Error('says nothing');
  });
  await post(url);
  await sleep(100);
  late.resolve();
  await vi.waitFor(() => expect(ourLogs().join()).toContain('after its key was freed'));
  expect((await postWhenFree(url)).json.code).toBe('IDEMPOTENCY_OUTCOME_UNKNOWN');
  expect(state.runs).toBe(1);
});

it('a refused handler with a branch that hangs is answered, and does not run again', async () => {
  const [origin, silent] = [await refusingServer(), await startServer(() => undefined)];
  const { url, state } = await payments(new MemoryStore(), async () => {
    fetch(silent.url).catch(() => undefined);
    await breakwaterFetch(origin);
    throw new Error('says nothing');
  });
  expect((await post(url)).status).toBe(500);
  await postWhenFree(url);
  expect(state.runs).toBe(1);
});

it('a stored fingerprint holds the hash of an uploaded file in hex', async () => {
  const file = { fieldname: 'scan', originalname: 'a.txt', mimetype: 'text/plain', buffer: Buffer.from('abc') };
  const { fingerprint } = await payloadOf({ method: 'POST', headers: {}, params: {}, query: {}, body: {}, file }, 'h');
  const parts = [
    ['parsed', {}],
    ['scan', 'a.txt', 'text/plain', sha256('abc')],
  ];
  expect(fingerprint).toBe(digest(['h', {}, {}, {}], parts));
});
