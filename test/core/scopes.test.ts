import { currentCall, detached, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { ContextScope } from '../../lib/core/context-scope.js';
import { Failure } from '../../lib/core/outcome.js';
import type { Scope } from '../../lib/core/scope.js';
import { Entry, logOf } from '../../lib/effects/log.js';
import { SentRequest } from '../../lib/effects/request.js';
import { systemClock } from '../../lib/support/clock.js';
import { Timers } from '../../lib/support/timers.js';
import { advance, fakeClock, never, times } from '../support/time.js';

const STOP = new Failure('stop', { kind: 'cancelled' });

function under(parent?: Scope, attempt = 1) {
  const scope = new ContextScope(attempt);
  scope.open(parent);
  return scope;
}

function chainOf(length: number) {
  const scopes: Scope[] = [];
  times(length, () => scopes.push(under(scopes.at(-1))));
  return scopes;
}

describe('a search through many scopes', () => {
  it('finds the nearest that is still live, and costs little the second time', () => {
    const scopes = chainOf(100);
    const isMarked = vi.fn(({ depth }: Scope) => depth === 3 || depth === 40);
    const search = () => under(scopes[99]).closest(isMarked)?.depth;
    expect(search()).toBe(40);
    isMarked.mockClear();
    expect([search(), isMarked.mock.calls.length < 5]).toEqual([40, true]);
    scopes[40]!.end();
    expect(search()).toBe(3);
    scopes[3]!.end();
    expect(search()).toBeUndefined();
    isMarked.mockClear();
    expect([search(), isMarked.mock.calls.length < 5]).toEqual([undefined, true]);
  });

  it('does not trust a shortcut to a deadline that has been lifted', () => {
    fakeClock();
    const scopes = chainOf(40);
    [300, 200].forEach((ms, at) => scopes[at]!.setLimit(ms, 'context', new Timers(systemClock), 0));
    expect(scopes[39]!.remainingMs(50)).toBe(150);
    scopes[1]!.clearLimit();
    expect([scopes[39]!.remainingMs(50), scopes[39]!.remainingMs(400)]).toEqual([250, 0]);
  });

  it('follows a write exactly through 64 of them, and further up counts it once, as unkeyed', () => {
    const scopes = chainOf(66);
    times(2, () => new Entry(scopes[65]!, { write: true, action: 'POST', target: '' }, 'own').end('undone'));
    const counts = scopes.slice(0, 3).map((scope) => [logOf(scope).writes.count, logOf(scope).unkeyedWrites.count]);
    expect(counts).toEqual([
      [1, 1],
      [1, 1],
      [0, 0],
    ]);
  });
});

it.each([
  [undefined, 1, 1],
  [{ kind: 'unknown' }, 1, 1],
  [{ kind: 'answered', status: 400 }, 0, 1],
  [{ kind: 'answered', status: 401 }, 0, 0],
  [{ kind: 'busy' }, 0, 0],
] as const)('a write that ends with %j leaves %i effects and %i deliveries', (outcome, effects, deliveries) => {
  const scope = under();
  const write = new SentRequest(
    scope,
    { verb: 'POST', origin: '', path: '', idempotent: false, isIgnored: false },
    'none',
  );
  write.revise({ kind: 'refused' });
  if (outcome) write.revise(outcome);
  else write.succeed();
  expect(logOf(scope)).toMatchObject({ writes: { count: effects }, unkeyedWrites: { count: deliveries } });
});

describe('a scope', () => {
  it('is cancelled with all that still runs below it, once', () => {
    const [root, middle, leaf] = chainOf(3) as [Scope, Scope, Scope];
    const [ended, sibling] = [under(root), under(root)];
    const { signal } = leaf;
    middle.end();
    ended.end();
    ended.cancel(STOP);
    root.cancel(STOP);
    root.cancel(new Failure('again', { kind: 'cancelled' }));
    expect([signal, root.signal, sibling.signal, under(root).signal].map(({ reason }) => reason)).toEqual(
      times(4, () => 'stop'),
    );
    expect([ended.cancellation, middle.cancellation, leaf.remainingMs(0)]).toEqual([undefined, undefined, 0]);
  });

  it('has the highest attempt above it, and waits unless it says otherwise', () => {
    const root = Object.assign(under(undefined, 3), { waits: true });
    const impatient = Object.assign(new ContextScope(4), { waits: false });
    impatient.open(root);
    expect([under(root), impatient].map(({ highestAttempt, waits }) => [highestAttempt, waits])).toEqual([
      [3, true],
      [4, false],
    ]);
  });

  describe('whose timer is late', () => {
    async function late(lateMs: number) {
      fakeClock();
      const clock = { lateMs: 0, now: () => performance.now() + clock.lateMs, random: () => 0 };
      const scope = under();
      scope.setLimit(100, 'context', new Timers(clock), 0);
      clock.lateMs = lateMs;
      await advance(100);
      return scope;
    }

    it.each([
      [2, 100],
      [3, 103],
      [400, 150],
    ])('by %i ms lets answers be read until %i', async (lateMs, at) => {
      const scope = await late(lateMs);
      while (!scope.cancellation) await vi.advanceTimersToNextTimerAsync();
      expect(performance.now() - at).toBeOneOf([0, 1]);
    });

    it.each(['end', 'clearLimit'] as const)('sets no other after %s', async (stop) => {
      const scope = await late(10);
      scope[stop]();
      await advance(1);
      expect([vi.getTimerCount(), scope.cancellation]).toEqual([0, undefined]);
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
