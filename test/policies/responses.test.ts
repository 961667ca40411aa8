import { Readable } from 'node:stream';
import { breakwaterFetch, currentCall } from 'nestjs-breakwater';
import { concat, firstValueFrom, NEVER, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { refused } from '../support/errors.js';
import { answer, startServer } from '../support/server.js';
import { liveSubject, subject } from '../support/subject.js';
import { advance, settle, track } from '../support/time.js';

const responses = (...statuses: number[]) => statuses.map((status) => new Response('body', { status }));
const inTurn = (values: unknown[]) => () => values[currentCall()!.attempt - 1];
const used = (all: Response[]) => all.map(({ bodyUsed }) => bodyUsed);

describe.each(['promise', 'observable'] as const)('the body of a response (%s)', (style) => {
  it('is cancelled when the next attempt starts, and the last is left whole', async () => {
    const { call } = await subject(style, { retry: { jitter: 'none', idempotent: true } });
    const all = responses(503, 503, 503);
    const atStart: boolean[][] = [];
    const result = track(call(() => (atStart.push(used(all)), inTurn(all)())));
    await advance(49);
    expect(used(all)).toEqual([false, false, false]);
    await advance(101);
    expect(atStart.at(-1)).toEqual([true, true, false]);
    expect(await result.value.text()).toBe('body');
  });

  it('is cancelled inside an error, as a Response or as a stream, and other data is left alone', async () => {
    const { call } = await subject(style, { retry: { attempts: 6, idempotent: true } });
    const [response] = responses(503);
    const stream = Readable.from([]);
    const record = { destroy: vi.fn() };
    const parts = [
      response,
      { data: stream },
      { data: record },
      { data: new ReadableStream() },
      new Response(null, { status: 503 }),
    ];
    const work = () =>
      currentCall()!.attempt > 5 ? 'ok' : Promise.reject(Object.assign(refused(), { response: inTurn(parts)() }));
    expect((await settle(call(work))).value).toBe('ok');
    expect([response!.bodyUsed, stream.destroyed, record.destroy.mock.calls]).toEqual([true, true, []]);
  });

  it.each([
    [399, 0],
    [400, 1],
  ])('with status %d is a failure to `when` %d times', async (status, asked) => {
    const when = vi.fn(() => false);
    const { call } = await subject(style, { retry: { when } });
    await settle(call(() => new Response('', { status })));
    await settle(call(() => ({ status })));
    expect(when).toHaveBeenCalledTimes(asked);
  });

  it('is offered to whenResult if it was returned, and an error never is', async () => {
    const { call } = await subject(style, { retry: { whenResult: ({ status }) => status === 404 } });
    expect((await settle(call(inTurn(responses(404, 200))))).value.status).toBe(200);
    expect((await settle(call(inTurn(responses(410, 200))))).value.status).toBe(410);
    const throwing = vi.fn(() => Promise.reject(responses(404)[0]));
    await settle(call(throwing));
    expect(throwing).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['answers in its place', () => 'cached', true],
    ['hands it on', (response: Response) => response, false],
  ])('when the fallback %s', async (_, fallback, cancelled) => {
    const { call } = await subject(style, { fallback });
    const all = responses(503);
    await settle(call(inTurn(all)));
    expect(used(all)).toEqual([cancelled]);
  });

  it('is handed over whole when an adapter stops the retry', async () => {
    const server = await startServer(answer(503, {}, 'first'));
    const request = new Request(server.url, { method: 'PUT', body: 'payload' });
    const { call } = await liveSubject(style, { retry: { delayMs: 0 } });
    expect(await (await call(() => breakwaterFetch(request))).text()).toBe('first');
  });

  it('of an attempt whose retry might be stopped is cancelled once its repeat has succeeded', async () => {
    const server = await startServer(answer(503), answer(200));
    const seen: Response[] = [];
    const put = () => breakwaterFetch(new Request(server.url, { method: 'PUT', body: 'payload' }));
    await (await liveSubject(style, { retry: { delayMs: 0 } })).call(async () => seen[seen.push(await put()) - 1]);
    expect(used(seen)).toEqual([true, false]);
  });
});

it('taking the first value aborts the signal, unless that value has a body to read', async () => {
  const { registry } = await subject('promise', { retry: true });
  const values = [new Response('body'), { data: Readable.from([]) }, { data: 'text' }, 1];
  const signals: AbortSignal[] = [];
  for (const value of values) {
    await firstValueFrom(registry.execute('dep', ({ signal }) => (signals.push(signal), concat(of(value), NEVER))));
  }
  expect(signals.map(({ aborted }) => aborted)).toEqual([false, false, true, true]);
});
