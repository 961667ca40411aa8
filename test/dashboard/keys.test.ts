import { describe, expect, it } from 'vitest';
import { refused } from '../support/errors.js';
import { collectGarbage } from '../support/memory.js';
import { advance, never, times } from '../support/time.js';
import { fail, keyed, namesOf, start, succeed } from './support.js';

describe('a sick key', () => {
  it('with no permits and a queue is named, and lifts its dependency over those that lose a few calls', async () => {
    const { view, calls } = await start();
    await view();
    const quota = { rateLimit: { limit: 5, windowMs: 60_000, maxWaitMs: 3_600_000 } };
    for (let key = 0; key < 1000; key++) await calls(5, 'z-crm', succeed, keyed(`tenant-${key}`, quota));
    const at = Date.now();
    void calls(127, 'z-crm', succeed, keyed('acme', quota));
    await calls(1, 'a-flaky', fail).then(() => calls(19, 'a-flaky'));
    await advance(2000);

    const [row] = (await view()).rows;
    expect(row).toMatchObject({ name: 'z-crm', rateLimit: 'limit 5, 122 queued', tags: ['1,001 keys'] });
    expect(row.keys).toMatchObject([
      { name: 'acme', rateLimit: '0 of 5 left, 122 queued', running: 122, share: 0.961, since: { at } },
    ]);
  });

  it('with an open circuit is named with its own figures and reason, even before the first look', async () => {
    const { view, row, call, calls } = await start();
    const policies = { breaker: { minCalls: 2, openMs: 60_000 } };
    const at = Date.now();
    await calls(2, 'db', fail, keyed('acme', policies));
    await advance(5000);
    expect(await row('db')).toMatchObject({
      circuit: '1 key open',
      state: 'open',
      since: { at },
      keys: [{ name: 'acme' }],
    });

    await calls(7, 'db', succeed, keyed('acme', policies));
    await calls(50, 'db', succeed, keyed('globex', policies));
    await call('db', fail, keyed('unlucky', policies));
    expect((await view()).rows[0].keys).toMatchObject([
      {
        name: 'acme',
        circuit: 'open',
        refused: 7,
        failed: 0,
        notes: [expect.stringMatching(/^Opened 5 s ago, after 2 of 2/), 'Refused: 7 circuit open.'],
      },
    ]);
  });

  it('is named if its calls hang, or wait long for a slot', async () => {
    const { row, calls } = await start();
    void calls(4, 'db', never, keyed('acme', { bulkhead: { limit: 1, maxWaitMs: 60_000 } }));
    await advance(8000);
    expect((await row('db')).keys).toMatchObject([
      {
        name: 'acme',
        bulkhead: '1 of 1, 3 queued',
        notes: [expect.stringMatching(/^1 call hang/), '3 calls held in a queue.'],
      },
    ]);
  });

  it('is one of the worst 3, or of 20 in an open row, and the rest are counted', async () => {
    const { view, row, calls } = await start();
    await view();
    for (let key = 1; key <= 30; key++) {
      await calls(key + 2, 'db', fail, keyed(`k${key}`));
      await calls(10, 'db', succeed, keyed(`k${key}`));
    }
    const [closed, open] = [await row('db'), await row('db', ['db'])];
    expect([namesOf(closed.keys), closed.moreKeys]).toEqual([['k30', 'k29', 'k28'], '27 more keys.']);
    expect([open.keys.length, open.moreKeys]).toEqual([20, '10 more keys.']);

    await advance(65_000);
    expect((await row('db')).keys).toEqual([]);
  });
});

it('finds keys by the filter, well ones too, with an exact match first', async () => {
  const { view, call, calls } = await start();
  await view();
  for (let key = 199; key > 0; key--) await call('db', succeed, keyed(`Tenant-${key}`));
  await calls(3, 'db', fail, keyed('Tenant-199'));
  await call('other');

  const { rows, matching } = await view('tenant-1');
  expect([matching, rows[0].name, rows[0].moreKeys]).toEqual([1, 'db', 'More keys match.']);
  expect(rows[0].keys.slice(0, 2)).toMatchObject([
    { name: 'Tenant-1', level: 'well', rate: 1 },
    { name: 'Tenant-199', failed: 3, share: 0.75 },
  ]);
  expect((await view('tenant-200')).rows).toEqual([]);
});

it('keeps figures for 20,000 keys in under 1 KB each, makes room for one that fails, and forgets idle ones', async () => {
  const { view, call, calls } = await start({ defaults: { partitions: { max: 10 } } });
  await call('db');
  await view();
  const before = await collectGarbage();
  for (let key = 0; key <= 20_000; key++) await call('db', succeed, keyed(`k${key}.`));
  expect((await collectGarbage()) - before).toBeLessThan(20_000 * 1000);
  const rateOf = async (key: string) => (await view(key)).rows[0].keys[0].rate;
  expect([await rateOf('k19999.'), await rateOf('k20000.')]).toEqual([1, 0]);
  await calls(3, 'db', fail, keyed('sick'));
  expect((await view()).rows[0].keys).toMatchObject([{ name: 'sick', failed: 3 }]);

  await advance(65_000);
  await call('db', succeed, keyed('new'));
  expect(await rateOf('new')).toBeGreaterThan(0);
});

describe('a target that is down', () => {
  const failover = { failover: { targets: ['eu', 'us'] }, breaker: { minCalls: 5, openMs: 60_000 } };
  const work = async ({ target }: any) => (target === 'eu' ? Promise.reject(refused()) : 1);

  it('is shown with the others, while its dependency’s calls count as served', async () => {
    const { view, row, call } = await start();
    await view();
    for (let made = 0; made < 20; made++) await call('model', work, failover);

    expect(await row('model')).toMatchObject({
      level: 'trouble',
      share: 0,
      circuit: '1 target open',
      tags: [],
      notes: ['Target in trouble: eu. Calls are still served.'],
      keys: [
        { name: 'eu', tags: ['target'], circuit: 'open', share: 1, failed: 5, refused: 15 },
        { name: 'us', level: 'well', circuit: 'closed', rate: 20 },
      ],
    });
  });

  it('has the figures of all the keys that go to it', async () => {
    const { view, row, call } = await start();
    await view();
    for (const key of times(7, (index) => (index < 4 ? 'acme' : 'globex')))
      await call('model', work, keyed(key, failover));
    const { keys } = await row('model', ['model']);
    expect(Object.fromEntries(keys.map(({ name, failed }) => [name, failed]))).toEqual({
      eu: 7,
      us: 0,
      '["acme","eu"]': 4,
      '["globex","eu"]': 3,
    });
  });
});

it('answers a poll of 200 busy dependencies and 10,000 failing keys in under 100 KB', async () => {
  const { view, call, calls, during } = await start();
  await view();
  await during(60, (second) => second % 3 === 0 && Promise.all(times(199, (index) => call(`service-${index}`))));
  for (let key = 0; key < 10_000; key++) await calls(3, 'tenants', fail, keyed(`tenant-${key}`));
  const answer = await view();
  expect(answer.rows[0]).toMatchObject({ failed: 30_000, moreKeys: '9,997 more keys.' });
  expect(JSON.stringify(answer).length).toBeLessThan(100_000);
});
