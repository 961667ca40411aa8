import { definePolicy, type PolicyExecution, QueuedCall, Waiter, WaitQueue, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { subject } from '../support/subject.js';
import { advance, track } from '../support/time.js';

function queueOf(...waiters: Waiter[]) {
  const queue = new WaitQueue();
  for (const waiter of waiters) queue.add(waiter);
  return queue;
}

describe('a WaitQueue', () => {
  const costsOf = (waiters: (Waiter | undefined)[]) => waiters.map((waiter) => waiter?.cost);
  const endsOf = (queue: WaitQueue<Waiter>) => costsOf([queue.first, queue.newest, queue.last]);

  it('orders by rank and then by arrival, and a waiter is normal and costs 1 unless it says otherwise', () => {
    const queue = queueOf(new Waiter(2, 2), new Waiter(), new Waiter(3, 0), new Waiter(4, 2), new Waiter(5, 0));
    expect(costsOf(queue.toArray())).toEqual([3, 5, 1, 2, 4]);
    expect(endsOf(queue)).toEqual([3, 5, 4]);
    expect(costsOf([0, 1, 2, 3].map((rank) => queue.firstOf(rank)))).toEqual([3, 1, 2, undefined]);
    expect([0, 1, 2].map((rank) => queue.aheadOf(rank))).toEqual([
      { size: 2, cost: 8 },
      { size: 3, cost: 9 },
      { size: 5, cost: 15 },
    ]);
  });

  it('looks past ranks that are unused or have emptied', () => {
    const [best, middle, worst] = [new Waiter(1, 1), new Waiter(2, 3), new Waiter(3, 5)];
    const queue = queueOf(best, middle, worst);
    for (const waiter of [best, worst]) waiter.leaveQueue();
    expect([endsOf(queue), queue.firstOf(1)]).toEqual([[2, 2, 2], undefined]);
    middle.leaveQueue();
    expect(endsOf(queue)).toEqual([undefined, undefined, undefined]);
  });

  it('takes a waiter out of the queue that it was in, and lets it leave twice', () => {
    const [mover, stayer] = [new Waiter(2), new Waiter(3)];
    const [from, to] = [queueOf(mover, stayer), queueOf(mover)];
    expect([from.size, from.cost, from.aheadOf(1), to.size, mover.isQueued]).toEqual([
      1,
      3,
      { size: 1, cost: 3 },
      1,
      true,
    ]);
    mover.leaveQueue();
    mover.leaveQueue();
    expect([to.size, to.cost, mover.isQueued]).toEqual([0, 0, false]);
  });

  it('costs exactly nothing once fractional costs have left', () => {
    const waiters = [new Waiter(0.1), new Waiter(0.2)];
    const queue = queueOf(...waiters);
    for (const waiter of waiters) waiter.leaveQueue();
    expect([queue.cost, queue.aheadOf(1).cost]).toEqual([0, 0]);
  });
});

describe('a QueuedCall', () => {
  /** A policy that holds each call for `ms`, or until it is let in. */
  async function gate(ms: number) {
    const [queue, left] = [new WaitQueue<Turn>(), vi.fn()];
    class Turn extends QueuedCall<unknown> {
      constructor(call: PolicyExecution<unknown>) {
        super(call);
        queue.add(this);
        this.waitFor(ms);
      }
      letIn() {
        this.leaveQueue();
        this.goOn(() => this.call.proceed());
      }
      wait(longerMs: number) {
        this.waitFor(longerMs);
      }
      protected onLeft() {
        left();
        this.leaveQueue();
      }
      protected onWake() {
        this.call.fail(this.call.refusal('closed', new Error('woken')));
      }
    }
    const Gate = definePolicy({ name: 'Gate', order: 450, stage: () => ({ run: (call) => void new Turn(call) }) });
    const { call, app } = await subject('promise', { custom: [Gate()] });
    return { call, app, queue, left };
  }

  it('is woken when its time is up, and only by the last time that it set', async () => {
    const { call, queue } = await gate(100);
    const result = track(call(() => 'ran'));
    queue.first!.wait(200);
    await advance(199);
    expect(result.state).toBe('pending');
    await advance(1);
    expect([result.error.message, queue.size]).toEqual(['woken', 0]);
  });

  it('goes on from a fresh stack, and is not woken after that', async () => {
    const { call, queue } = await gate(100);
    const work = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 200, 'ran')));
    const result = track(call(work));
    queue.first!.letIn();
    expect(work).not.toHaveBeenCalled();
    await advance(200);
    expect(result.value).toBe('ran');
  });

  it.each([false, true])('leaves once when it is cancelled, and does not run (just let in: %s)', async (isLetIn) => {
    const { call, queue, left } = await gate(100);
    const [caller, work] = [new AbortController(), vi.fn()];
    const result = track(withCallContext({ signal: caller.signal }, () => call(work)));
    if (isLetIn) queue.first!.letIn();
    caller.abort('gone');
    await advance(100);
    expect([result.error, queue.size, left.mock.calls.length, work.mock.calls.length]).toEqual(['gone', 0, 1, 0]);
  });

  it('with no limit is woken by a shutdown, and at once after it', async () => {
    const { call, app } = await gate(Infinity);
    const before = track(call(() => 'ran'));
    await advance(3_600_000);
    expect(before.state).toBe('pending');
    await Promise.all([app.close(), advance(10)]);
    const after = track(call(() => 'ran'));
    await advance();
    expect([before.error?.message, after.error?.message]).toEqual(['woken', 'woken']);
  });
});
