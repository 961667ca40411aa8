import { BulkheadFullError, currentCall, definePolicy, withCallContext } from 'nestjs-breakwater';
import { EMPTY, lastValueFrom, NEVER, toArray } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { scriptedWire } from '../services/scripted-wire.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { subject } from '../support/subject.js';
import { advance, callTimers, errorOf, never, settle, sleep, times, track } from '../support/time.js';

const fail = (error: unknown = refused()) => Promise.reject(error);
const byAttempt =
  (...works: (() => unknown)[]) =>
  () =>
    works[currentCall()!.attempt - 1]!();

/** A failing response that says whether its connection has been freed. */
function failing(status = 503) {
  const freed = vi.fn();
  return { response: new Response(new ReadableStream({ cancel: freed }), { status }), freed };
}

describe('a hedge', () => {
  const hedge = { delayMs: 10, idempotent: true };

  it.each([
    ['succeeds', () => sleep(50)],
    ['fails', () => sleep(50).then(fail)],
    ['is cut off', never],
  ])('frees the failed response of the first attempt when the second %s', async (_, second) => {
    const { call } = await subject('promise', { hedge, deadline: 100 });
    const { response, freed } = failing();
    track(call(byAttempt(() => sleep(20).then(() => response), second)));
    await advance(30);
    expect(freed).not.toHaveBeenCalled();
    await advance(70);
    expect(freed).toHaveBeenCalledOnce();
  });

  it.each([[refused()], [failing().response]])(
    'that is refused leaves the caller the first failure, case %#',
    async (failure) => {
      const { call, registry } = await subject('promise', { hedge });
      const other = () => registry.execute('other', never, { deadline: { minMs: 9e6 } });
      const first = () => sleep(20).then(() => (failure instanceof Response ? failure : fail(failure)));
      const result = await settle(
        withCallContext({ timeoutMs: 500 }, () => call(byAttempt(first, () => sleep(50).then(other)))),
      );
      expect(result.value ?? result.error).toBe(failure);
    },
  );

  it('wins with an empty Observable too, and is marked in the traffic', async () => {
    const { registry, eventsOf } = await subject('execute', {});
    const attempts: unknown[] = [];
    registry.traffic.subscribe((event) => event.type === 'attempt' && attempts.push([event.outcome, event.hedge]));
    const source = registry.execute('dep', ({ attempt }) => (attempt === 1 ? NEVER : EMPTY), { hedge });
    expect((await settle(lastValueFrom(source.pipe(toArray())))).value).toEqual([]);
    expect([eventsOf('hedge-won').length, attempts]).toEqual([
      1,
      [
        ['success', true],
        ['cancelled', undefined],
      ],
    ]);
  });

  it.each([['into an open circuit', ({ dep }: any) => dep.breaker.forceOpen()]])(
    'is not sent %s',
    async (_, change) => {
      const booted = await subject('promise', { hedge, breaker: true });
      const result = booted.call(() => sleep(50));
      change(booted);
      expect((await settle(result)).state).toBe('resolved');
      expect([booted.eventsOf('hedge'), booted.dep.snapshot().hedge?.tokens]).toEqual([[], 3.045]);
    },
  );

  it('is not sent with less than minMs left', async () => {
    const { call, eventsOf } = await subject('promise', { hedge, deadline: { ms: 100, minMs: 95 } });
    expect([(await settle(call(() => sleep(50)))).state, eventsOf('hedge')]).toEqual(['resolved', []]);
  });

  it('is not sent if a listener to its event ends the call', async () => {
    const { registry } = await subject('execute', {});
    const work = vi.fn(() => NEVER);
    const subscription = registry.execute('dep', work, { hedge }).subscribe();
    registry.events.subscribe(() => subscription.unsubscribe());
    await advance(10);
    expect(work).toHaveBeenCalledOnce();
  });

  it.each([
    ['fail', () => fail(), false],
    ['are slow', () => sleep(20), false],
    ['are answered with a 404', () => fail(httpError(404)), true],
  ])('is held back or not when first attempts %s', async (_, work, helping) => {
    const { call, dep } = await subject('promise', { hedge });
    for (let count = 0; count < 12; count++) await settle(call(work));
    expect(dep.snapshot().hedge?.helping).toBe(helping);
  });

  it.each([
    [() => sleep(30), [30]],
    [() => sleep(30).then(fail), []],
  ])('learns its delay from answers, not from failures, case %#', async (work, delays) => {
    const { call, eventsOf } = await subject('promise', { hedge: { idempotent: true } });
    await advance(500);
    await settle(Promise.allSettled([...times(19, () => call(() => sleep(30))), call(work)]));
    await settle(call(() => sleep(100)));
    expect(eventsOf('hedge').map(({ delayMs }) => delayMs)).toEqual(delays);
  });
});

describe('the wait for a slot, with no maxWaitMs', () => {
  /** Its calls have taken `usualMs`, and its one slot is taken for `heldMs`. */
  async function behind(usualMs: number, heldMs: number, timeoutMs?: number) {
    const { call, dep } = await subject('promise', { bulkhead: { maxLimit: 1 } });
    await settle(call(() => sleep(usualMs)));
    track(call(() => sleep(heldMs)));
    const startedAt = performance.now();
    const { error } = await settle(withCallContext({ timeoutMs }, () => call(() => 1)));
    return { dep, ended: [performance.now() - startedAt, error?.limit.split(', and ')[1]] };
  }

  it.each([
    [100, 9000, undefined, [5000, 'it had waited as long as it could']],
    [5000, 9000, undefined, [7000, 'it had waited as long as it could']],
    [100, 9000, 505, [370, 'it had waited as long as it could']],
    [100, 9000, 139, [0, 'no time to wait']],
    [100, 300, 490, [300, 'its slot came too late to finish in time']],
    [100, 300, 500, [300, undefined]],
  ])('after calls of %i ms, behind one of %i, with %s left', async (usualMs, heldMs, timeoutMs, expected) => {
    const { ended, dep } = await behind(usualMs, heldMs, timeoutMs);
    expect([ended, dep.bulkhead.active, dep.bulkhead.queued]).toEqual([expected, Number(heldMs === 9000), 0]);
  });
});

describe('a retry', () => {
  it.each([
    ['a bug', new TypeError(), undefined, 1],
    ['a bug that when chooses', new TypeError(), () => true, 3],
    ['an unknown outcome that when chooses', connectionReset(), () => true, 3],
    ['a caller who left, whatever when says', AbortSignal.abort().reason, () => true, 1],
  ])('after %s', async (_, error, when, runs) => {
    const { call } = await subject('promise', { retry: { when } });
    const work = vi.fn(() => fail(error));
    await settle(call(work));
    expect(work).toHaveBeenCalledTimes(runs);
  });

  it.each([
    [500, refused(), 'attempts'],
    [499, refused(), 'deadline'],
    [499, httpError(429, { 'retry-after-ms': '500' }), 'retry-after'],
    [499, httpError(429, { 'retry-after-ms': '1' }), 'deadline'],
  ])('in 500 ms with a maxElapsedMs of %i, case %#', async (maxElapsedMs, error, reason) => {
    const { call, eventsOf } = await subject('promise', {
      retry: { attempts: 2, delayMs: 500, jitter: 'none', maxElapsedMs },
    });
    await advance(1000);
    await settle(call(() => fail(error)));
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason }]);
  });

  it.each([
    [{ attemptMs: 100 }, 150],
    [{ attemptMs: 100, ms: 140 }, 120],
  ])('under %j waits for a body that goes on, until %i ms', async (deadline, at) => {
    const { call, eventsOf } = await subject('promise', { retry: true, deadline });
    await settle(call(() => (scriptedWire().send('GET'), never())));
    expect([performance.now() - at < 10, performance.now() >= at, eventsOf('retry-withheld')]).toMatchObject([
      true,
      true,
      [{ reason: 'still-running' }],
    ]);
  });

  it.each([
    ['throws', () => fail(new Error('no token')), 'no token'],
    ['is cut off', () => sleep(200), 'Deadline exceeded'],
    ['is cut off, and then throws', () => sleep(200).then(fail), 'Deadline exceeded'],
  ])('frees the failed response if beforeRetry %s', async (_, beforeRetry, message) => {
    const { call } = await subject('promise', { retry: { beforeRetry }, deadline: 100 });
    const { response, freed } = failing(429);
    const result = track(call(() => response));
    await advance(300);
    expect([result.error.message, freed.mock.calls.length]).toEqual([message, 1]);
  });

  it('frees it if the caller leaves during the backoff', async () => {
    const { call, registry } = await subject('promise', { retry: { jitter: 'none' } });
    const [{ response, freed }, caller] = [failing(429), new AbortController()];
    const result = errorOf(withCallContext({ signal: caller.signal }, () => call(() => response)));
    await advance(10);
    caller.abort('left');
    expect([await result, freed.mock.calls.length, callTimers(registry)]).toEqual(['left', 1, 0]);
  });
});

describe('a call that can wait', () => {
  const patiently = <T>(work: () => T) => withCallContext({ wait: true }, work);

  it.each([
    ['a failure', () => fail(), 25],
    ['a 429', () => fail(httpError(429)), 25],
    ['a 404', () => fail(httpError(404)), 0],
    ['a bug', () => fail(new TypeError()), 0],
  ])('is held back after %s for %i ms', async (_, work, pauseMs) => {
    const { call } = await subject('promise', { breaker: true });
    await settle(patiently(() => call(work)));
    expect((await settle(patiently(() => call(() => performance.now())))).value).toBe(pauseMs);
  });

  it.each([[() => 1], [() => fail(httpError(404))]])(
    'is no longer held back once one is answered, case %#',
    async (work) => {
      const { call } = await subject('promise', { breaker: true });
      await settle(patiently(() => call(fail)));
      track(patiently(() => call(work)));
      expect((await settle(patiently(() => call(() => performance.now())))).value).toBe(25);
    },
  );

  it('does not wait again for a lack of time', async () => {
    const { call } = await subject('promise', { deadline: { minMs: 200 } });
    const { error } = await settle(withCallContext({ wait: true, timeoutMs: 100 }, () => call(() => 1)));
    expect([error.limit, performance.now()]).toEqual(['100 ms left of a deadline of 100 ms, and minMs is 200', 0]);
  });

  it('is counted over all keys, under a limit that can be changed, unless it has nothing to wait for', async () => {
    const { registry, dep } = await subject('execute', {});
    registry.configure('dep', { waiting: { max: 1 } });
    const run = (key: string) =>
      track(
        patiently(() =>
          registry.execute('dep', async () => sleep(50), { bulkhead: { limit: 1 }, partitionBy: () => key }),
        ),
      );
    const results = ['a', 'a', 'b', 'b'].map(run);
    expect(dep.snapshot().waiting).toEqual({ calls: 1 });
    await advance(100);
    expect(results.map(({ error }) => error?.limit)).toEqual([undefined, undefined, undefined, '1 calls may wait']);
    expect(dep.snapshot().waiting).toBeUndefined();
  });
});

describe('a Response whose body is watched for stalls', () => {
  const watched = async (body: any, init?: object) =>
    (await subject('promise', { deadline: { idleMs: 100 } })).call(() => new Response(body, init));

  it.each(['arrayBuffer', 'blob', 'formData', 'json', 'text'])(
    'fails its %s in time, and closes its source',
    async (reader) => {
      const cancel = vi.fn();
      const response = await watched(new ReadableStream({ cancel }), {
        headers: { 'content-type': 'application/x-www-form-urlencoded' },
      });
      const result = track(response[reader]());
      await advance(101);
      expect(result.error).toMatchObject({
        method: 'Client.promise',
        limit: '100 ms without a byte of the response’s body',
      });
      expect(cancel.mock.calls).toEqual([[result.error]]);
    },
  );

  it('is cloned and used up as any other is', async () => {
    const response = await watched('a=1', { headers: { 'content-type': 'text/csv' } });
    const { body } = response;
    const clone = response.clone();
    expect([response.bodyUsed, response.body === body, (await clone.blob()).type]).toEqual([false, false, 'text/csv']);
    const reader = response.body.getReader();
    expect(() => response.clone()).toThrow(TypeError);
    await reader.read();
    reader.releaseLock();
    expect(() => response.clone()).toThrow(TypeError);
    expect([response.bodyUsed, vi.getTimerCount()]).toEqual([true, 0]);
  });

  it('has the shortest limit of the methods that returned it, as do its clones', async () => {
    const { call, registry } = await subject('promise', { deadline: 900 });
    const inner = () => registry.execute('inner', async () => new Response(new ReadableStream()), { deadline: 50 });
    expect((await settle((await call(inner)).clone().text())).error.limit).toMatch(/^50 ms/);
  });
});

describe('a call that can wait, and is refused after it was admitted', () => {
  function refusing(error: Error, isRefused: (visit: number) => boolean) {
    let visits = 0;
    const operator = () => (next: any, execution: any) =>
      isRefused(++visits) ? execution.refuse('mine', error) : next;
    return [definePolicy({ name: 'gate', order: 550, operator })()];
  }

  it.each([
    ['by a built-in policy goes back to wait', new BulkheadFullError('dep'), 25],
    ['by an error of the user’s own does not', new Error('never'), undefined],
  ])('%s', async (_, error, startedAt) => {
    const { call } = await subject('promise', { custom: refusing(error, (visit) => visit === 1) });
    const result = await settle(withCallContext({ wait: true }, () => call(() => performance.now())));
    expect([result.value, result.error]).toEqual([startedAt, startedAt ? undefined : error]);
  });

  it('keeps its retry', async () => {
    const { call } = await subject('promise', {
      retry: true,
      custom: refusing(new BulkheadFullError('dep'), (visit) => visit === 2),
    });
    expect((await settle(withCallContext({ wait: true }, () => call(byAttempt(fail, () => 'done'))))).value).toBe(
      'done',
    );
  });
});

it('a call that can wait is told at once that its cost is wrong', async () => {
  const { call } = await subject('promise', { rateLimit: { limit: 1, cost: 2 } });
  expect((await settle(withCallContext({ wait: true }, () => call(() => 1)))).error).toBeInstanceOf(RangeError);
});
