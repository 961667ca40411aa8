import { type SampleOptions, startSample } from '../../sample-app/src/sample.js';
import { afterTest } from '../support/cleanup.js';

/** The sample on free ports, stopped after the test. */
export async function openShop(options?: SampleOptions) {
  const sample = await startSample(options);
  afterTest(() => sample.close());

  async function ask(path: string, init?: RequestInit, origin = sample.shop.url) {
    const response = await fetch(origin + path, init);
    return { status: response.status, body: (await response.json()) as any };
  }

  return {
    sample,
    ask,
    checkout: (order: unknown) =>
      ask('/checkout', {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(order),
      }),
    setMode: (service: string, mode: string) => ask(`/services/${service}/${mode}`, { method: 'PUT' }),
    charges: async () => (await ask('/charges', {}, sample.payments.url)).body.charges,
  };
}
