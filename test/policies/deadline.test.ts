import { AsyncLocalStorage } from 'node:async_hooks';
import { getEventListeners, once } from 'node:events';
import { currentCall, DeadlineExceededError, detached, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { STYLES, subject } from '../support/subject.js';
import { advance, never, settle, sleep, times, track, type Tracked } from '../support/time.js';

describe.each(STYLES)('deadline (%s)', (style) => {
  it('fails the call on time and aborts its signal with the same error', async () => {
    const { call, eventsOf } = await subject(style, { deadline: 100 });
    let signal!: AbortSignal;
    const result = track(call(() => ((signal = currentCall()!.signal), never())));
    await advance(99);
    expect([result.state, signal.aborted]).toEqual(['pending', false]);
    await advance(1);
    expect(result.error).toBeInstanceOf(DeadlineExceededError);
    expect(result.error).toMatchObject({ code: 'DEADLINE_EXCEEDED', dependency: 'dep' });
    expect(signal.reason).toBe(result.error);
    expect(eventsOf('deadline')).toMatchObject([{ dependency: 'dep', limit: 'call', ms: 100 }]);
  });

  it('gives an aborted signal to a body that asks late', async () => {
    const { call } = await subject(style, { deadline: 100 });
    let view: any;
    await settle(call(() => ((view = currentCall()), never())));
    expect(view.signal.aborted).toBe(true);
    expect(view.remainingMs).toBe(0);
  });

  it('gives each attempt its own time and signal', async () => {
    const { call, eventsOf } = await subject(style, {
      deadline: { ms: 250, attemptMs: 100 },
      retry: { idempotent: true, delayMs: 10, backoff: 'constant', jitter: 'none' },
    });
    const seen: unknown[] = [];
    const result = track(call(() => (seen.push([currentCall()!.remainingMs, currentCall()!.signal.aborted]), never())));
    await advance(250);
    expect(seen).toEqual([100, 100, 30].map((ms) => [ms, false]));
    expect(result.error).toBeInstanceOf(DeadlineExceededError);
    expect(eventsOf('deadline').map(({ limit }) => limit)).toEqual(['attempt', 'attempt', 'call']);
  });

  it('aborts only the one that times out among 100 healthy calls', async () => {
    const { call } = await subject(style, { deadline: 100 });
    const signals: AbortSignal[] = [];
    const start = (ms: number) => track(call(() => (signals.push(currentCall()!.signal), sleep(ms))));
    start(500);
    await advance(50);
    times(100, () => start(70));
    await advance(500);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, ...times(100, () => false)]);
  });

  it('keeps each caller’s async context through a timeout, its retry and its fallback', async () => {
    const storage = new AsyncLocalStorage<number>();
    const { call } = await subject(style, {
      deadline: { attemptMs: 100 },
      retry: { idempotent: true },
      fallback: () => storage.getStore(),
    });
    const strays: unknown[] = [];
    const work = (id: number) => () => (storage.getStore() !== id && strays.push(id), never());
    const results = times(5, (id) => track(storage.run(id, () => call(work(id)))));
    await advance(1000);
    expect(results.map(({ value }) => value)).toEqual([0, 1, 2, 3, 4]);
    expect(strays).toEqual([]);
  });

  it('is the smaller of its own and what is left', async () => {
    const { call } = await subject(style, { deadline: 100 });
    const remaining = () => currentCall()!.remainingMs;
    expect((await settle(call(() => sleep(30).then(() => call(remaining))))).value).toBe(70);
    expect((await settle(withCallContext({ timeoutMs: 500 }, () => call(remaining)))).value).toBe(100);
  });

  it('has Infinity left with no deadline, and no call outside', async () => {
    const { call } = await subject(style, { retry: true });
    expect(await call(() => currentCall())).toMatchObject({
      remainingMs: Infinity,
      attempt: 1,
      idempotencyKey: undefined,
    });
    expect(currentCall()).toBeUndefined();
  });

  it.each([
    [49, 0],
    [50, 1],
  ])('with minMs 50 and %d ms left, starts %d times', async (timeoutMs, starts) => {
    const { call, eventsOf } = await subject(style, { deadline: { minMs: 50 } });
    const work = vi.fn();
    const { error } = await settle(withCallContext({ timeoutMs }, () => call(work)));
    expect(work).toHaveBeenCalledTimes(starts);
    expect(error instanceof DeadlineExceededError).toBe(starts === 0);
    expect(eventsOf('refused').map(({ reason }) => reason)).toEqual(starts ? [] : ['no-time']);
  });

  it('checks minMs again after the queue', async () => {
    const { call } = await subject(style, { deadline: { ms: 100, minMs: 50 }, bulkhead: { limit: 1 } });
    const work = vi.fn(() => sleep(60));
    const results = times(2, () => track(call(work)));
    await advance(60);
    expect(results[1]!.error).toBeInstanceOf(DeadlineExceededError);
    expect(work).toHaveBeenCalledTimes(1);
  });

  it('cancels nested calls', async () => {
    const { call, registry } = await subject(style, { deadline: 100 });
    let signal!: AbortSignal;
    await settle(call(() => registry.execute('inner', async (inner) => ((signal = inner.signal), never()))));
    expect(signal.aborted).toBe(true);
  });

  it('does not carry into a timer that fires after the call', async () => {
    const { call, registry } = await subject(style, { deadline: 100 });
    let later!: Tracked;
    const work = () => (later = track(registry.execute('other', async (inner) => inner.remainingMs)));
    await call(() => void setTimeout(work, 500));
    await advance(500);
    expect(later.value).toBe(Infinity);
  });

  it('does not cancel work that a finished call left running', async () => {
    const { call, registry } = await subject(style, { deadline: 100 });
    let left!: Tracked;
    await call(
      () => void (left = track(registry.execute('other', (inner) => sleep(500).then(() => inner.signal.aborted)))),
    );
    await advance(500);
    expect(left.value).toBe(false);
  });

  it('does not reach detached work', async () => {
    const { call, registry } = await subject(style, { deadline: 100 });
    let background!: Tracked;
    track(call(() => ((background = track(detached(() => registry.execute('other', () => sleep(500))))), never())));
    await advance(500);
    expect(background.state).toBe('resolved');
  });

  it.each([[{ timeoutMs: 0 }], [{ timeoutMs: -5 }], [{ signal: AbortSignal.abort() }]])(
    'refuses calls in the spent context %o',
    async (context) => {
      const { call } = await subject(style, { retry: true });
      const work = vi.fn();
      expect((await settle(withCallContext(context, () => call(work)))).state).toBe('rejected');
      expect(work).not.toHaveBeenCalled();
    },
  );

  it('leaves no listener on a context’s signal', async () => {
    const { call } = await subject(style, { retry: true });
    const { signal } = new AbortController();
    await withCallContext({ signal, timeoutMs: '1000' }, () => call(() => 'ok'));
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('a body that outlives its deadline', () => {
  it('has its further calls refused, until it settles', async () => {
    const { call, registry } = await subject('promise', { deadline: 100 });
    const further = () => track(registry.execute('other', async () => 'ran'));
    const results: Tracked[] = [];
    track(
      call(async () => {
        await sleep(200);
        results.push(further());
        setTimeout(() => results.push(further()), 10);
      }),
    );
    await advance(210);
    expect(results[0]!.error).toBeInstanceOf(DeadlineExceededError);
    expect(results[1]!.value).toBe('ran');
  });
});

describe('the Promise behind an Observable that timed out', () => {
  it('has its further calls refused, for 30 s', async () => {
    const { call, registry } = await subject('observable', { deadline: 100 });
    const further = () => registry.execute('other', async () => 'ran');
    const results: Tracked[] = [];
    track(call(() => [200, 30_100].forEach((ms) => results.push(track(sleep(ms).then(further)))) ?? never()));
    await advance(30_100);
    expect(results.map(({ value, error }) => value ?? error.code)).toEqual(['DEADLINE_EXCEEDED', 'ran']);
  });
});

describe('a timer that is set by an attempt which times out and is retried', () => {
  it('is not bound by that attempt’s deadline', async () => {
    const { call, registry } = await subject('promise', {
      deadline: { attemptMs: 100 },
      retry: { idempotent: true, attempts: 2 },
    });
    let later!: Tracked;
    const further = () => registry.execute('other', async ({ remainingMs }) => remainingMs);
    track(
      call(() => {
        later ??= track(sleep(500).then(async () => [currentCall()!.signal.aborted, await further()]));
        return once(currentCall()!.signal, 'abort');
      }),
    );
    await advance(500);
    expect(later.value).toEqual([false, Infinity]);
  });
});

describe('withCallContext', () => {
  it('shows its context, and ends it with synchronous work', () => {
    const seen = withCallContext({ attempt: '3', idempotencyKey: 42 }, () => {
      const { attempt, idempotencyKey, remainingMs } = currentCall()!;
      return { attempt, idempotencyKey, remainingMs };
    });
    expect(seen).toEqual({ attempt: 3, idempotencyKey: '42', remainingMs: Infinity });
    expect(currentCall()).toBeUndefined();
  });

  it.each([
    [{ timeoutMs: 'soon' }, /"timeoutMs" is 'soon', but must be milliseconds/],
    [{ attempt: 0 }, /"attempt" is 0/],
    [{ timeout: 5 }, /unknown option "timeout". Use one of: timeoutMs/],
    [{ idempotencyKey: '' }, /idempotency key is ''/],
  ])('rejects %o', (options, message) => {
    expect(() => withCallContext(options as never, () => 1)).toThrow(message);
  });
});
