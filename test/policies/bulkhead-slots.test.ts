import { expect, it } from 'vitest';
import { Waiter } from '../../lib/core/wait-queue.js';
import { Bulkhead } from '../../lib/policies/bulkhead/bulkhead.js';

const bulkheadOf = (queue = 0) =>
  new Bulkhead(
    { limit: 1, queue, stallAfter: 0, minLimit: 1, maxLimit: 1 } as any,
    { now: () => 0 } as any,
    () => undefined,
  );

it('takes back only a slot of its own that a borrower has kept from the pool', () => {
  const [bulkhead, other] = [bulkheadOf(), bulkheadOf()];
  const returned = bulkhead.tryAcquire(undefined)!;
  bulkhead.release(returned);
  const lent = bulkhead.tryAcquire(undefined)!;
  bulkhead.tryAcquire(lent);
  bulkhead.release(lent);
  expect([bulkhead.regain(returned), other.regain(lent), bulkhead.regain(lent)]).toEqual([undefined, undefined, lent]);
});

it('keeps no chain of the slots of calls that each start the next before they end', () => {
  const bulkhead = bulkheadOf();
  let slot = bulkhead.tryAcquire(undefined)!;
  for (let calls = 0; calls < 10; calls++) {
    const next = bulkhead.tryAcquire(slot)!;
    bulkhead.release(slot);
    slot = next;
  }
  expect(slot.lender!.lender).toBeUndefined();
  bulkhead.release(slot);
  expect(bulkhead.active).toBe(0);
});

it('leaves half of its queue to the methods that do not hang', () => {
  const bulkhead = bulkheadOf(4);
  const hold = () => bulkhead.hold(new Waiter(1, 1) as any, bulkhead.loadOf('hangs'));
  expect([hold(), hold(), hold(), bulkhead.queued]).toEqual([true, true, false, 2]);
});
