import { DependencyRegistry } from 'nestjs-breakwater';
import type { Browser, Locator } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { chromiumPath, launchChromium, NO_CHROMIUM } from './chromium.js';
import { openShop } from './shop.js';

const isSkipped = !chromiumPath && !process.env.CI;
if (isSkipped) process.stderr.write(`Skipping the tests of the live page. ${NO_CHROMIUM}\n`);

const PATIENCE_MS = 60_000;
const eventually = <T>(read: () => T) => expect.poll(read, { timeout: PATIENCE_MS, interval: 100 });

describe.skipIf(isSkipped)('the live page', { timeout: 3 * PATIENCE_MS }, () => {
  let browser: Browser;
  beforeAll(async () => void (browser = await launchChromium()), 2 * PATIENCE_MS);
  afterAll(() => browser?.close());

  async function openPage(viewport = { width: 1280, height: 900 }) {
    const shop = await openShop();
    const page = await browser.newPage({ viewport });
    afterTest(() => page.close());
    page.setDefaultTimeout(PATIENCE_MS);
    const origins = new Set<string>();
    const errors: string[] = [];
    page.on('request', (request) => origins.add(new URL(request.url()).origin));
    page.on('pageerror', (error) => errors.push(error.message));
    page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
    await page.goto(shop.sample.shop.url);
    const [payments, search] = ['payments', 'search'].map((name) => page.getByRole('region', { name }));
    await eventually(() => stateOf(search!)).toBe('closed');
    return { ...shop, page, origins, errors, payments: payments!, search: search! };
  }

  const press = (within: Locator, name: string) => within.getByRole('button', { name }).click();
  const stateOf = (card: Locator) => card.getByRole('status').locator('strong').textContent();
  const reading = async (card: Locator, label: string) =>
    Number(await card.getByRole('listitem').filter({ hasText: label }).locator('b').textContent());

  /** Whether the fill of a series shows anywhere at this height of its chart. */
  const isDrawnAt = (card: Locator, series: string, height: number) =>
    card
      .locator(series)
      .evaluate(
        (path: any, y) => Array.from({ length: 120 }, (_, x) => path.isPointInFill({ x: x + 0.5, y })).includes(true),
        -height,
      );

  it('shows an outage and its recovery, driven by its buttons, with nothing from elsewhere', async () => {
    const { sample, page, payments, search, origins, errors } = await openPage();
    await press(page.getByRole('banner'), 'Start traffic');
    await eventually(() => reading(payments, 'answered')).toBeGreaterThan(0);
    expect(await isDrawnAt(payments, '.circuit path.bad', 0.5)).toBe(false);

    await press(payments, 'Hung');
    await eventually(() => stateOf(payments)).toBe('open');
    await eventually(() => reading(payments, 'refused')).toBeGreaterThan(0);
    await eventually(() => reading(payments, 'retries left')).toBeLessThan(20);
    await eventually(() => reading(search, 'answered')).toBeGreaterThan(0);
    expect(await isDrawnAt(payments, '.circuit path.bad', 0.5)).toBe(true);
    expect(await isDrawnAt(payments, '.slots path.sea', 4.5)).toBe(true);
    expect(await isDrawnAt(payments, '.slots path.sea', 5.5)).toBe(false);
    expect(await page.getByRole('banner').getByRole('status').textContent()).toContain('degraded');
    expect(await page.getByRole('list', { name: 'Events' }).textContent()).toContain('from closed to open');

    await press(payments, 'Healthy');
    await press(search, 'Dead');
    await eventually(() => reading(search, 'fallback')).toBeGreaterThan(0);
    await eventually(() => stateOf(payments)).toBe('closed');

    await press(page.getByRole('banner'), 'Stop traffic');
    await eventually(() => reading(search, 'fallback')).toBe(0);
    expect([...origins]).toEqual([sample.shop.url]);
    expect(errors).toEqual([]);
  });

  it('works from the keyboard, follows changes made with curl, and fits a phone', async () => {
    const { page, payments, ask, setMode } = await openPage({ width: 360, height: 700 });
    const pressed = () => payments.getByRole('button', { pressed: true }).textContent();
    for (const key of ['Tab', 'Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await eventually(pressed).toBe('Slow');
    expect((await ask('/live')).body.services[0]).toMatchObject({ name: 'payments', mode: 'slow' });

    await setMode('payments', 'flaky');
    await eventually(pressed).toBe('Flaky');
    expect(await page.evaluate('document.activeElement.textContent')).toBe('Slow');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  });

  it('shows markup as text, and does not grow with the events', async () => {
    const { sample, page } = await openPage();
    const registry = sample.shop.app.get(DependencyRegistry);
    const events = page.getByRole('list', { name: 'Events' });
    async function elementsAfterFlapping(name: string) {
      await registry.execute(name, async () => 1, { breaker: true });
      for (let flap = 0; flap < 100; flap++) {
        registry.get(name).breaker.forceOpen();
        registry.get(name).breaker.reset();
      }
      await eventually(() => events.textContent()).toContain(name);
      return page.locator('*').count();
    }

    expect(await elementsAfterFlapping('plain')).toBe(await elementsAfterFlapping('<em>loud</em>'));
  });

  it('says so when the shop stops', async () => {
    const { sample, page } = await openPage();
    await sample.close();

    await eventually(() => page.getByRole('alert').textContent()).toMatch(/not answering.+npm start/);
  });
});
