import { once } from 'node:events';
import { Body, Controller, GatewayTimeoutException, Post, Res } from '@nestjs/common';
import { Fallback, Idempotent, MemoryStore } from 'nestjs-breakwater';
import { concatMap, firstValueFrom, materialize, mergeWith, NEVER, Observable, Subject, takeUntil } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { serve } from '../support/app.js';
import { advance, deferred, fakeClock } from '../support/time.js';
import { NOT_KEPT, payments, post, postWhenFree } from './support.js';

const VALUE = { status: 201, text: 'value', replayed: true };
const replayed = (status: number) => ({ status, replayed: true });
const RELEASING = { releaseWhen: () => true };
const realSetImmediate = setImmediate;

/** Plays a first request, whose handler and response end in the order of the script. Gives what a repeat gets. */
async function repeatAfter(path: string, script: string, options = {}) {
  const [results, interruptions] = [new Subject<unknown>(), new Subject<never>()];
  const [arrived, piped] = [deferred<any>(), deferred()];
  const [steps, caller] = [script.split(', '), new AbortController()];
  let [runs, isFirst] = [0, true];
  const work = () => (runs++, arrived.resolve(response), results);
  const slowPipe = { transform: () => (arrived.resolve(response), piped.promise) };
  let response: any;

  @Controller()
  class Orders {
    @Post('promise') @Idempotent(options) async promise() {
      return firstValueFrom(work());
    }
    @Post('observable') @Idempotent(options) observable(): Observable<unknown> {
      return work();
    }
    @Post('unannotated') @Idempotent(options) unannotated() {
      return firstValueFrom(work());
    }
    @Post('piped-observable') @Idempotent(options) pipedObservable(@Body(slowPipe) _: unknown): Observable<unknown> {
      return work();
    }
    @Post('response') @Idempotent(options) async response(@Res({ passthrough: true }) _: unknown) {
      return firstValueFrom(work());
    }
    @Post('piped') @Idempotent(options) async piped(@Body(slowPipe) _: unknown) {
      return firstValueFrom(work());
    }
    @Post('fallback') @Idempotent(options) @Fallback(() => firstValueFrom(work()), { when: () => true }) async fall() {
      throw new Error('first choice');
    }
  }
  const outer = {
    intercept(context: any, next: any) {
      if (!isFirst) return next.handle();
      response = context.switchToHttp().getResponse();
      const result =
        steps[0] === 'stall'
          ? next.handle().pipe(
              materialize(),
              concatMap(() => NEVER),
            )
          : next.handle();
      return steps.includes('interrupt') ? result.pipe(mergeWith(interruptions)) : result;
    },
  };
  const inbound = { trustDeadline: true, cancelWrites: true };
  const { url } = await serve({ controllers: [Orders] }, { inbound }, 'express', (app) =>
    app.useGlobalInterceptors(outer),
  );
  const headers = script.includes('expire') ? { 'x-request-timeout-ms': '150' } : undefined;
  if (headers) fakeClock();
  const first = post(`${url}/${path}`, { headers, signal: caller.signal }).catch(() => undefined);
  await arrived.promise;
  isFirst = false;

  const actions: Record<string, () => unknown> = {
    stall: () => undefined,
    'pipe ends': () => piped.resolve(),
    emit: () => results.next('value'),
    return: () => (results.next('value'), results.complete()),
    throw: () => results.error(new Error('failed')),
    interrupt: () => (interruptions.error(new GatewayTimeoutException()), first),
    expire: () => advance(200).then(() => (vi.useRealTimers(), first)),
    'throw as it expires': async () => {
      await advance(150);
      actions.throw!();
      await actions.expire!();
    },
    'answer 202': () => (response.status(202).end(), first),
    'answer 400': () => (response.status(400).end(), first),
    'hang up': () => (caller.abort(), once(response, 'close')),
    'hang up for 2 s': async () => {
      fakeClock();
      await actions['hang up']!();
      await advance(2000);
      vi.useRealTimers();
    },
    'is in use': async () => expect((await post(`${url}/${path}`)).json.code).toBe('IDEMPOTENCY_KEY_IN_USE'),
  };
  for (const step of steps) await new Promise(realSetImmediate).then(actions[step]!);
  return { ...(await postWhenFree(`${url}/${path}`)), runs, isObserved: results.observed };
}

describe('the first request with a key', () => {
  it.each([
    ['promise', 'throw', {}, { ...replayed(500), headers: { 'x-should-retry': 'false' } }],
    ['promise', 'return', RELEASING, VALUE],
    ['promise', 'throw', { releaseWhen: () => false }, replayed(500)],
    ['promise', 'answer 202, is in use, return', {}, replayed(202)],
    ['promise', 'answer 400, is in use, return', {}, VALUE],
    ['promise', 'interrupt, is in use, return', {}, VALUE],
    ['promise', 'interrupt, is in use, throw', RELEASING, replayed(504)],
    ['promise', 'hang up, interrupt, is in use, return', {}, VALUE],
    ['promise', 'stall, return, is in use, hang up for 2 s', {}, VALUE],
    ['promise', 'stall, throw, is in use, hang up for 2 s', {}, { json: { code: 'IDEMPOTENCY_OUTCOME_UNKNOWN' } }],
    ['promise', 'expire, is in use, throw', RELEASING, replayed(504)],
    ['promise', 'throw as it expires', RELEASING, replayed(500)],
    ['observable', 'interrupt, is in use, return', {}, VALUE],
    ['observable', 'interrupt, throw', RELEASING, replayed(504)],
    ['observable', 'emit, expire', {}, { ...VALUE, isObserved: false }],
    ['unannotated', 'expire, is in use, return', {}, VALUE],
    ['piped-observable', 'expire, is in use, pipe ends, is in use, return', {}, VALUE],
    ['response', 'answer 400, is in use, return', {}, replayed(400)],
    ['response', 'interrupt, is in use, return', {}, NOT_KEPT],
    ['response', 'expire, is in use, return', {}, NOT_KEPT],
    ['piped', 'expire, is in use, pipe ends, is in use, return', {}, VALUE],
    ['fallback', 'throw', {}, replayed(500)],
  ])('to the %s handler, after "%s", is not run again, case %#', async (path, script, options, repeat) => {
    expect(await repeatAfter(path, script, options)).toMatchObject({ ...repeat, runs: 1 });
  });

  it('is told the limit if its key is too long', async () => {
    const { url } = await payments(new MemoryStore());
    const { status, json } = await post(url, { key: 'k'.repeat(256) });
    expect([status, json.message]).toEqual([400, expect.stringContaining('1 to 255 characters')]);
  });

  it('is answered with no wait once its handler has returned', async () => {
    const { url } = await payments(new MemoryStore());
    fakeClock();
    expect(await post(url)).toMatchObject({ status: 201, json: { run: 1 } });
  });
});

it.each(['an interceptor', 'its deadline'])(
  'a request that %s ends while its key is being claimed does not run, and frees the key',
  async (what) => {
    const [store, asked, claimed, interruptions] = [new MemoryStore(), deferred(), deferred(), new Subject<never>()];
    const claim = store.records.claim.bind(store.records);
    vi.spyOn(store.records, 'claim').mockImplementationOnce(
      (...args) => (asked.resolve(), claimed.promise.then(() => claim(...args))),
    );
    const released = vi.spyOn(store.records, 'release');
    const handler = vi.fn();
    @Controller()
    class Orders {
      @Post() @Idempotent() place() {
        handler();
      }
    }
    const isInterrupted = what === 'an interceptor';
    const outer = { intercept: (_: unknown, next: any) => next.handle().pipe(takeUntil(interruptions)) };
    const { url } = await serve(
      { controllers: [Orders] },
      { store, ...(!isInterrupted && { inbound: { trustDeadline: true, cancelWrites: true } }) },
      'express',
      (app) => app.useGlobalInterceptors(outer),
    );
    fakeClock();
    const first = post(url, { headers: { 'x-request-timeout-ms': '1000' } });
    await asked.promise;
    if (isInterrupted) interruptions.error(new GatewayTimeoutException());
    else await advance(1000);
    claimed.resolve();
    await advance();
    expect([(await first).status, handler.mock.calls.length, released.mock.calls.length]).toEqual([504, 0, 1]);
  },
);
