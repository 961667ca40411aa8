import { AsyncResource } from 'node:async_hooks';
import { type CallContextOptions, currentCall, detached, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { holdUp } from '../support/hold-up.js';
import { advance, deferred, fakeClock, never, times } from '../support/time.js';

type Inside = <T>(work: () => T) => T;

/** A context that lasts until it is ended, and lets code be run in it. */
function under(parent?: { inside: Inside }, options: CallContextOptions = {}) {
  const over = deferred();
  let inside!: Inside;
  const open = () => withCallContext(options, () => ((inside = AsyncResource.bind((work) => work())), over.promise));
  const ended = parent ? parent.inside(open) : open();
  return { inside, call: inside(currentCall)!, end: () => (over.resolve(), ended) };
}

describe('a context', () => {
  it('far below others has the nearest deadline of those that have not ended', async () => {
    fakeClock();
    const limits: Record<number, number> = { 3: 300, 40: 200 };
    const contexts: ReturnType<typeof under>[] = [];
    times(100, (depth) => contexts.push(under(contexts.at(-1), { timeoutMs: limits[depth] })));
    const remaining = () => contexts[99]!.inside(() => currentCall()!.remainingMs);
    await advance(50);
    expect([remaining(), remaining()]).toEqual([150, 150]);
    await contexts[40]!.end();
    expect(remaining()).toBe(250);
    await contexts[3]!.end();
    expect(remaining()).toBe(Infinity);
  });

  it('is cancelled with all that still runs below it', async () => {
    const controller = new AbortController();
    const root = under(undefined, { signal: controller.signal });
    const [middle, sibling] = [under(root), under(root)];
    const leaf = under(middle);
    const signals = [leaf, root, sibling, middle].map(({ call }) => call.signal);
    await middle.end();
    controller.abort('stop');
    expect(signals.map(({ reason }) => reason)).toEqual(['stop', 'stop', 'stop', undefined]);
    expect([under(root).call.signal.reason, leaf.call.remainingMs]).toEqual(['stop', 0]);
  });

  it('has the highest attempt above it', () => {
    const root = under(undefined, { attempt: 3 });
    expect([1, 4].map((attempt) => under(root, { attempt }).call.attempt)).toEqual([3, 4]);
  });

  describe('whose timer is late', () => {
    async function late(lateMs: number) {
      fakeClock();
      const context = under(undefined, { timeoutMs: 100 });
      const { signal } = context.call;
      holdUp(lateMs);
      await advance(100);
      return { ...context, signal };
    }

    it.each([
      [2, 100],
      [3, 103],
      [400, 150],
    ])('by %i ms lets answers be read until %i', async (lateMs, at) => {
      const { signal } = await late(lateMs);
      while (!signal.aborted && vi.getTimerCount()) await vi.advanceTimersToNextTimerAsync();
      expect([signal.aborted, performance.now() - lateMs - at]).toEqual([true, expect.toBeOneOf([0, 1])]);
    });

    it('sets no other once it has ended', async () => {
      const { end, signal } = await late(10);
      await end();
      await advance(1);
      expect([vi.getTimerCount(), signal.aborted]).toEqual([0, false]);
    });
  });
});

describe('withCallContext', () => {
  it('takes Infinity for no limit, beside its other options', () => {
    const seen = withCallContext({ timeoutMs: Infinity, attempt: 2 }, () => [
      currentCall()!.remainingMs,
      currentCall()!.attempt,
    ]);
    expect(seen).toEqual([Infinity, 2]);
  });

  it.each([
    [{ timeoutMs: 2 ** 31 }, /^withCallContext.*at most 2147483647/],
    [{ signal: {} }, /^withCallContext.*an AbortSignal/],
    [{ idempotencyKey: { a: { b: 1 } } }, /^withCallContext: the idempotency key is \{ a: \[Object\] \}/],
  ])('refuses %j', (options, message) => expect(() => withCallContext(options as any, () => 1)).toThrow(message));

  it.each([null, undefined, Promise.resolve()])('refuses %o in place of its work', (work) => {
    expect(() => withCallContext({}, work as any)).toThrow(
      /withCallContext, after its options: .* must be a function/s,
    );
  });

  it('leaves no timer and no listener when its work throws', () => {
    fakeClock();
    const { signal } = new AbortController();
    const removed = vi.spyOn(signal, 'removeEventListener');
    expect(() => withCallContext({ timeoutMs: 2 ** 31 - 1, signal }, () => JSON.parse('{'))).toThrow(SyntaxError);
    expect([vi.getTimerCount(), removed.mock.calls[0]?.[0]]).toEqual([0, 'abort']);
  });

  it('goes on watching a signal for one context when another has ended', () => {
    const controller = new AbortController();
    const options = { signal: controller.signal };
    let inner!: AbortSignal;
    void withCallContext(options, () => ((inner = currentCall()!.signal), never()));
    withCallContext(options, () => undefined);
    controller.abort('stop');
    expect(inner.reason).toBe('stop');
  });

  it('gives a generator its context, and its caller what it returns', async () => {
    const stream = withCallContext({ attempt: 2 }, async function* () {
      yield detached(() => currentCall());
      return currentCall()?.attempt;
    });
    expect([await stream.next(), await stream.next()]).toEqual([
      { done: false, value: undefined },
      { done: true, value: 2 },
    ]);
  });
});
