import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { type ExecutionContext, type INestApplication, UnauthorizedException } from '@nestjs/common';
import type { BreakwaterOptions } from 'nestjs-breakwater';
import { BreakwaterDashboardModule, type BreakwaterDashboardOptions } from 'nestjs-breakwater/dashboard';
import type { Locator, Page } from 'playwright-core';
import { expect, it, vi } from 'vitest';
import { patientStore } from '../idempotency/support.js';
import { type Platform, PLATFORMS, serve } from '../support/app.js';
import { describeInChromium, eventually, visit } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { never, sleep, times } from '../support/time.js';
import { callsOn, fail, keyed, overload, succeed } from './support.js';

async function mount(
  names: string[],
  options: BreakwaterDashboardOptions = { public: true },
  platform?: Platform,
  prepare?: (app: INestApplication) => unknown,
) {
  const imports = [BreakwaterDashboardModule.forRoot(options)];
  const served = await serve({ imports }, {}, platform, prepare);
  for (const name of names) await served.registry.execute(name, async () => 1);
  return served;
}

/** A public dashboard that is recording already. */
async function watched(options?: BreakwaterOptions) {
  const served = await serve({ imports: [BreakwaterDashboardModule.forRoot({ public: true })] }, options);
  const url = `${served.url}/breakwater`;
  const data = async (): Promise<any> => (await fetch(`${url}?part=data`)).json();
  await data();
  return { ...served, ...callsOn(served.registry), url, data };
}

/** Serves `target` under /team/shop, and adds a policy that allows nothing inline. */
async function proxyTo(target: string) {
  const proxy = createServer(({ url = '', headers }, response) => {
    if (!url.startsWith('/team/shop/')) return void response.writeHead(404).end();
    const forwarded = request(target + url.slice('/team/shop'.length), { headers }, (reply) => {
      const policies = [reply.headers['content-security-policy'] ?? '', "default-src 'self'"].flat();
      reply.pipe(response.writeHead(reply.statusCode!, { ...reply.headers, 'content-security-policy': policies }));
    });
    forwarded.on('error', () => response.destroy()).end();
  });
  await new Promise<void>((resolve) => proxy.listen(0, '127.0.0.1', resolve));
  afterTest(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

const namesOn = (page: Page) => page.locator('#rows summary .name').allTextContents();
const alertOn = (page: Page) => page.getByRole('alert').textContent();
const rowOn = (page: Page, name: string) => page.getByRole('group', { name, exact: true });
const keysOn = (page: Page, name: string) => page.getByRole('list', { name: `Keys of ${name}` });
const cellsOf = (line: Locator, ...names: string[]) =>
  Promise.all(names.map((name) => line.locator(`.cell.${name} b`).first().textContent()));
const styleOf = (element: Locator, property: string) =>
  element.evaluate((one: any, name) => one.ownerDocument.defaultView.getComputedStyle(one)[name], property);
const filterOn = (page: Page) => page.getByRole('searchbox', { name: 'Filter by name or key' });
/** Has the page poll now, and not in a second or in seven. */
const hurry = (page: Page) => filterOn(page).dispatchEvent('input');
const requestOf = (context: ExecutionContext) => context.switchToHttp().getRequest();

describeInChromium('the dashboard’s page', () => {
  it.each(PLATFORMS.flatMap((platform) => ['', '/'].map((end) => [platform, end] as const)))(
    'loads on %s behind a proxy’s sub-path, a prefix and a guard that reads the query, ending in "%s"',
    async (platform, end) => {
      const guards = [{ canActivate: (context: ExecutionContext) => requestOf(context).query.key === 'a&b' }];
      const { url } = await mount(['db'], { guards }, platform, (app) => app.setGlobalPrefix('api'));
      const proxy = await proxyTo(url);
      const { page, errors, origins } = await visit(`${proxy}/team/shop/api/breakwater${end}?key=a%26b`);

      await eventually(() => namesOn(page)).toEqual(['db']);
      expect(await page.evaluate('getComputedStyle(document.body).display')).toBe('flex');
      expect([errors, [...origins]]).toEqual([[], [proxy]]);
    },
  );

  it('works with Basic credentials in its address', async () => {
    const canActivate = (context: ExecutionContext) => {
      if (requestOf(context).headers.authorization === `Basic ${btoa('ops:pw')}`) return true;
      context.switchToHttp().getResponse().header('www-authenticate', 'Basic realm="ops"');
      throw new UnauthorizedException();
    };
    const { url } = await mount(['db'], { guards: [{ canActivate }] });
    const { page, errors } = await visit(`${url.replace('//', '//ops:pw@')}/breakwater`);
    await eventually(() => namesOn(page)).toEqual(['db']);
    await filterOn(page).fill('other');
    await eventually(() => namesOn(page)).toEqual([]);
    expect(errors).toEqual([]);
  });

  it('shows known counts of 200 dependencies and 10,000 keys, worst first, and filters them across a reload', async () => {
    const { url, registry, call, calls } = await watched();
    const breaker = { breaker: { minCalls: 8, openMs: 600_000 } };
    for (let index = 0; index < 197; index++) await calls(39, `service-${index}`);
    for (let index = 0; index < 100; index++) await call(`service-${index}`, fail);
    for (let key = 0; key < 10_000; key++) await call('tenants', succeed, keyed(`tenant-${key}`, breaker));
    registry.get('tenants').partition('tenant-7777')!.breaker.forceOpen();
    await calls(19, 'tenants', succeed, keyed('tenant-7777', breaker));
    for (let made = 0; made < 30; made++) await call('z-down', fail, breaker);
    await call('y-slots', () => sleep(30), { bulkhead: { limit: 7 }, rateLimit: { limit: 9, windowMs: 600_000 } });
    const { page, errors } = await visit(url);

    await eventually(async () => (await namesOn(page)).length).toBe(200);
    expect((await namesOn(page)).slice(0, 3)).toEqual(['z-down', 'tenants', 'service-0']);
    expect(await cellsOf(rowOn(page, 'z-down'), 'share', 'failed', 'refused')).toEqual(['100%', '8', '22']);
    expect(await rowOn(page, 'z-down').locator('.notes').textContent()).toMatch(
      /^Since \d\d:.+Refused: 22 circuit open/,
    );
    expect(await cellsOf(rowOn(page, 'service-0'), 'share', 'failed')).toEqual(['2.5%', '1']);
    expect(await cellsOf(rowOn(page, 'y-slots'), 'bulkhead', 'quota')).toEqual(['0 of 7', '8 of 9 left']);
    expect(await rowOn(page, 'tenants').locator('.badge').textContent()).toBe('1 key open');
    expect(await keysOn(page, 'tenants').locator('.name').allTextContents()).toEqual(['tenant-7777']);
    expect(await cellsOf(keysOn(page, 'tenants'), 'refused')).toEqual(['19']);
    const events = await page.getByRole('list', { name: 'Events' }).getByRole('listitem').allTextContents();
    expect(events.slice(0, 3)).toEqual(
      [/z-down.+closed to open not over yet/, /tenant-7777.+closed to open/, /z-down.+Refused.+× 22/].map((words) =>
        expect.stringMatching(words),
      ),
    );
    expect(await page.title()).toBe('(102) Breakwater');
    expect(await page.locator('#scope').textContent()).toMatch(/^One process only: .+, process \d+$/);

    await filterOn(page).fill('NANT-4242');
    await eventually(() => keysOn(page, 'tenants').locator('.name').allTextContents()).toEqual(['tenant-4242']);
    await filterOn(page).fill('ICE-19');
    await page.reload();
    await eventually(() => namesOn(page)).toEqual(['service-19', ...times(7, (index) => `service-19${index}`)]);
    expect(await page.locator('#count').textContent()).toBe('200 dependencies, 102 in trouble. The filter matches 8.');
    expect(errors).toEqual([]);
  });

  it('works by keyboard, with the focus in sight and its row held in place', async () => {
    const { url, call, calls } = await watched();
    for (let index = 0; index < 40; index++) await call(`service-${index}`);
    const { page } = await visit(url, { viewport: { width: 1280, height: 600 } });
    await eventually(async () => (await namesOn(page)).length).toBe(40);
    const focused = page.locator(':focus');
    const press = async (count: number, key: string) => {
      for (let done = 0; done < count; done++) await page.keyboard.press(key);
    };

    await press(3 + 30, 'Tab');
    const { y, height } = (await page.locator('.head').boundingBox())!;
    for (let step = 0; step < 15; step++) {
      await press(1, 'Shift+Tab');
      expect((await focused.boundingBox())!.y).toBeGreaterThanOrEqual(y + height - 1);
    }
    const before = await focused.boundingBox();
    await calls(9, 'service-2', fail);
    await calls(99, 'service-39', fail);
    await eventually(() => page.locator('#hint').textContent()).toMatch(/^Order held.+Worst now: service-39$/);
    expect(await focused.locator('.name').textContent()).toBe('service-14');
    expect(Math.abs((await focused.boundingBox())!.y - before!.y)).toBeLessThan(1.5);

    for (let opened = 0; opened < 9; opened++) for (const key of ['Enter', 'Tab']) await press(1, key);
    await eventually(() => page.locator('details[open] .calls').count()).toBe(8);
    await press(1, 'Escape');
    await eventually(async () => (await namesOn(page)).slice(0, 2)).toEqual(['service-39', 'service-2']);
    for (const key of ['Tab', 'Enter']) await press(1, key);
    expect(await focused.textContent()).toBe('Events');
  });

  it('keeps its order under the pointer, and when a share barely changes', async () => {
    const { url, call, calls } = await watched();
    for (const name of ['a', 'b', 'c', 'd']) await calls(90, name);
    await calls(11, 'a', fail);
    await calls(10, 'b', fail);
    const { page } = await visit(url);
    await rowOn(page, 'c').hover();
    await calls(90, 'd', fail);
    await call('b', fail).then(() => call('b', fail));
    await eventually(() => cellsOf(rowOn(page, 'b'), 'failed')).toEqual(['12']);
    expect(await namesOn(page)).toEqual(['a', 'b', 'c', 'd']);
    await page.mouse.move(0, 0);
    await eventually(() => namesOn(page)).toEqual(['d', 'a', 'b', 'c']);
  });

  it('draws what would have happened unlike what did, on charts with a time axis', async () => {
    const { app, url, calls, registry } = await watched({
      dependencies: { tried: { mode: 'observe' } },
      inbound: { shed: 'observe' },
    });
    for (const name of ['tried', 'real']) {
      void calls(3, name, never, { breaker: true, bulkhead: { limit: 1, maxWaitMs: 600_000 } });
      registry.get(name).breaker.forceOpen();
    }
    overload(app);
    const { page } = await visit(url, { timezoneId: 'UTC' });
    const [tried, real] = [rowOn(page, 'tried'), rowOn(page, 'real')];
    const legendOf = (row: Locator) =>
      row.locator('.circuit li:visible span, .slots li:visible span').allTextContents();

    await eventually(() => legendOf(tried)).toEqual(
      ['be closed', 'be half-open', 'be open', 'use', 'queue'].map((words) => `would ${words}`).concat('limit'),
    );
    await eventually(() => legendOf(real)).toEqual(['closed', 'half-open', 'open', 'in use', 'queued', 'limit']);
    const shapesOf = (row: Locator) =>
      Promise.all(['.outline', '.fill:not(.outline)'].map((kind) => row.locator(`.circuit path${kind}[d^=M]`).count()));
    expect([await shapesOf(tried), await shapesOf(real)].flat()).toEqual([1, 0, 0, 1]);
    const [entry, banner] = [page.locator('#journal .text'), page.locator('.overload')];
    const observed = [tried.locator('.badge'), tried.locator('.would'), entry.getByText('Would have moved'), banner];
    const happened = [real.locator('.badge'), real.locator('.notes'), entry.getByText('Circuit went')];
    for (const element of observed) expect(await styleOf(element, 'borderTopStyle')).toBe('dashed');
    for (const element of happened) expect(await styleOf(element, 'borderTopStyle')).not.toBe('dashed');
    expect(await banner.textContent()).toMatch(/^Would be shedding incoming requests since \d\d:.+ 2 background/);
    expect(await page.locator('#count').textContent()).toBe(
      '2 dependencies, 1 in trouble, and 1 would be if enforced.',
    );

    const DAY = 86_400_000;
    const ticks = (await real.locator('.latency time').allTextContents()).map((time) =>
      Date.parse(`1970-01-01T${time}Z`),
    );
    const ages = ticks.map((tick) => (ticks[2]! - tick + DAY) % DAY);
    expect(ages).toEqual([60_000, 30_000, 0]);
    expect((Date.now() - ticks[2]!) % DAY).toBeLessThan(20_000);
  });

  it('shows names, keys and reasons as text, fits a phone, and does not grow with the events', async () => {
    const [name, key] = [`<em>${'n'.repeat(150)}</em>&amp;`, `<em>${'k'.repeat(100)}</em>`];
    const { app, url, registry, call, calls } = await watched({ inbound: { shed: true } });
    await calls(3, name, fail, keyed(key, { fallback: () => 0 }));
    overload(app);
    const opened = { by: 'failures', agoMs: 0, lastError: { kind: 'unknown', name: '<em>error</em>' } };
    const state: any = { ...registry.snapshot()[name], breaker: { state: 'open', opened } };
    vi.spyOn(registry, 'snapshot').mockReturnValue({ [name]: state });
    const { page, errors } = await visit(url, { viewport: { width: 360, height: 700 } });
    await page.locator('.calls').waitFor();
    async function elementsAfterFlapping(marker: string) {
      for (let flap = 0; flap < 100; flap++) {
        registry.get(name).breaker.forceOpen();
        registry.get(name).breaker.reset();
      }
      await Promise.all(times(20, (n) => call(name, fail, keyed(`${marker} ${n}`, { fallback: () => 0 }))));
      await hurry(page);
      await eventually(() => page.getByRole('list', { name: 'Events' }).textContent()).toContain(`${marker} 19`);
      return page.locator('*').count();
    }

    expect(await elementsAfterFlapping('plain')).toBe(await elementsAfterFlapping(key));
    expect(await page.locator('#rows .name').allTextContents()).toEqual([name, key]);
    expect(await page.locator('summary .notes').textContent()).toContain('<em>error</em>');
    expect(await page.locator('.overload').textContent()).toMatch(/^Shedding incoming requests since/);
    await page.getByRole('button', { name: 'Coverage' }).click();
    await page.getByRole('dialog').getByText(name).waitFor();
    expect(await page.locator('em').count()).toBe(0);
    expect(await page.content()).not.toContain('hunter2');
    const boxes = 'document.querySelectorAll("html, .scroller, ol, dialog, .sheet")';
    expect(await page.evaluate(`[...${boxes}].map((e) => e.scrollWidth - e.clientWidth)`)).toEqual([0, 0, 0, 0, 0]);
    expect(errors).toEqual([]);
  });

  it('shows the coverage, which it does not poll', async () => {
    const { url, registry, call } = await watched({ dependencies: { db: { retry: { attempts: 7 } } } });
    await call('db', succeed, { operation: 'findUser', deadline: 250, retry: true });
    await call('mail', succeed, { operation: 'send' });
    const unprotected = [{ kind: 'origin', target: 'https://<em>api</em>', outside: 12, noDeadline: 1 } as const];
    const describe = vi
      .spyOn(registry, 'describe')
      .mockReturnValue({ methods: registry.describe().methods, unprotected });
    describe.mockClear();
    const { page } = await visit(url);
    await page.getByRole('button', { name: 'Coverage: 1 unprotected' }).waitFor();
    for (let polls = 0; polls < 2; polls++) await Promise.all([page.waitForResponse(/part=data/), hurry(page)]);
    expect(describe).toHaveBeenCalledOnce();

    for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
    const itemsOf = (name: string) => page.getByRole('list', { name }).getByRole('listitem').allTextContents();
    await eventually(() => itemsOf('Unprotected')).toEqual([
      'https://<em>api</em> origin12 calls outside any protected call, 1 call with no deadline',
    ]);
    expect(await itemsOf('Protected methods')).toHaveLength(2);
    await page.keyboard.type('findu');
    expect(await itemsOf('Protected methods')).toEqual([
      expect.stringMatching(/^findUser db.*ms 250 \(decorator\).+attempts 7 \(dependencies\)/),
    ]);
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    expect(await page.locator(':focus').textContent()).toBe('Coverage: 1 unprotected');
  });

  it.runIf(hasRedis)('shows the fleet and each replica, and this process when Redis is gone', async () => {
    const redis = await startRedis();
    const here = await watched({ store: patientStore(redis.connect()) });
    const other = await watched({ store: patientStore(redis.connect()) });
    await here.calls(30, 'db');
    await other.calls(10, 'db', fail);
    const { page } = await visit(here.url, { viewport: { width: 360, height: 700 } });
    const db = rowOn(page, 'db');

    await eventually(() => cellsOf(db, 'share', 'failed')).toEqual(['25%', '10']);
    expect(await page.locator('#scope').textContent()).toBe('The fleet: 2 replicas.');
    await eventually(async () => (await db.locator('.by-replica .share b').allTextContents()).sort()).toEqual([
      '100%',
      '–',
    ]);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
    await page.getByRole('button', { name: '1 in trouble' }).press('Enter');
    await eventually(() => cellsOf(db, 'share')).toEqual(['100%']);
    expect(await page.getByRole('button', { pressed: true }).textContent()).toContain('1 in trouble');

    await redis.kill();
    await eventually(() => alertOn(page)).toMatch(/^Redis is not answering.+this process alone/);
    expect([await cellsOf(db, 'failed'), await page.locator('#scope').textContent()]).toEqual([
      ['–'],
      expect.stringMatching(/^One process only/),
    ]);
  });

  it('tells being signed out from other failures, and a restart from replicas that take turns', async () => {
    const { url, call, data } = await watched();
    await call('db');
    const { page } = await visit(url);
    await eventually(() => namesOn(page)).toEqual(['db']);
    async function answering(reply: object | undefined, alert: RegExp) {
      await page.route(/part=data/, (route) => (reply ? route.fulfill(reply) : route.abort()));
      await hurry(page);
      await eventually(() => alertOn(page)).toMatch(alert);
    }

    const signIn = [
      { status: 403 },
      { contentType: 'text/html', body: '<form>' },
      { status: 302, headers: { location: '/in' } },
    ];
    for (const reply of signIn) {
      await answering(reply, /^Signed out.+What you see is from \d\d:/);
      await answering({ status: 502, contentType: 'text/html' }, /^The application answered 502/);
    }
    await answering({ body: 'ok' }, /^Something other/);
    await answering(undefined, /^The application is not answering/);
    expect([await page.getByRole('status').textContent(), await namesOn(page)]).toEqual(['Health unknown', ['db']]);

    const [old, restarted] = [await data(), await (await watched()).data()];
    await answering({ json: restarted }, /^Restarted at \d\d:\d\d:\d\d\. The figures began again\.$/);
    await answering({ json: old }, /^More than one process/);
    await answering({ json: { ...old, now: old.now + 11_000 } }, /^$/);
  });

  it('warns of a freeze while the reader is typing', async () => {
    const { url } = await mount(['db']);
    const { page } = await visit(`${url}/breakwater`);
    await eventually(() => namesOn(page)).toEqual(['db']);
    await page.route(/part=data/, () => undefined);
    await page.evaluate(`{
      const timeout = AbortSignal.timeout;
      AbortSignal.timeout = (ms) => timeout.call(AbortSignal, ms / 10);
      setInterval(() => document.querySelector('#filter').dispatchEvent(new Event('input')), 50);
    }`);
    await eventually(() => alertOn(page)).toMatch(/not answering/);
  });
});
