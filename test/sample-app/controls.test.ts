import { describe, expect, it, vi } from 'vitest';
import { Customers } from '../../sample-app/src/controls/customers.js';
import { never } from '../support/time.js';
import { openShop } from './shop.js';

describe('the customers', () => {
  it('come as one stream however often they are started, and go home after five minutes', async () => {
    const { sample } = await openShop();
    const customers = sample.shop.app.get(Customers);
    const sent = vi.spyOn(globalThis, 'fetch').mockImplementation(never);
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    customers.start();
    customers.start();

    vi.advanceTimersByTime(1000);
    expect(sent).toHaveBeenCalledTimes(40);
    vi.advanceTimersByTime(600_000);
    expect(sent).toHaveBeenCalledTimes(40 * 300);
    expect(customers.running).toBe(false);
  });
});
