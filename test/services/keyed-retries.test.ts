import { breakwaterFetch, currentCall, withCallContext } from 'nestjs-breakwater';
import { lastValueFrom, throwError } from 'rxjs';
import { expect, it } from 'vitest';
import { refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { answer, startServer } from '../support/server.js';
import { liveSubject, subject } from '../support/subject.js';
import { settle } from '../support/time.js';

const keyed = () => liveSubject('promise', { retry: { delayMs: 0, idempotencyKey: () => 'order-1' } });

it('an error of sendWithKey that says nothing is judged by the request that was seen to fail', async () => {
  const { url, hits } = await startServer(answer(503), answer(201));
  const { call } = await keyed();
  const send = async (key: string) => {
    const response = await fetch(url, { method: 'POST', body: key });
    if (!response.ok) throw new Error('says nothing');
    return response.status;
  };
  expect(await call(() => currentCall()!.sendWithKey(send))).toBe(201);
  expect(hits.map(({ body }) => body)).toEqual(['order-1', 'order-1']);
});

it('a retry that has sent its first write again may still not change the key of its second', async () => {
  const { url, hits } = await startServer(answer(201), answer(503), answer(201));
  const { call } = await keyed();
  const post = (body: string) => breakwaterFetch(url, { method: 'POST', body });
  const response = await call(async () => {
    await post('first');
    return withCallContext({ idempotencyKey: crypto.randomUUID() }, () => post('second'));
  });
  expect([response.status, hits.map(({ body }) => body)]).toEqual([503, ['first', 'second', 'first']]);
  expect(ourLogs()).toEqual([expect.stringContaining('changed between attempts')]);
});

it('the fallback answers for an Observable of sendWithKey that was turned away', async () => {
  const { call } = await subject('promise', { retry: { idempotencyKey: () => 'order-1' }, fallback: () => 'default' });
  const result = await settle(call(() => lastValueFrom(currentCall()!.sendWithKey(() => throwError(refused)))));
  expect(result.value).toBe('default');
});

it('an idempotent method may change its payload under a key that it inherits', async () => {
  const { url, hits } = await startServer(answer(503), answer(201));
  const { call } = await liveSubject('promise', { retry: { delayMs: 0, idempotent: true } });
  const post = () => breakwaterFetch(url, { method: 'POST', body: `try ${hits.length + 1}` });
  await withCallContext({ idempotencyKey: 'job' }, () => call(post));
  expect(hits.map(({ body }) => body)).toEqual(['try 1', 'try 2']);
});
