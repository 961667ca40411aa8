import type { Locator } from 'playwright-core';
import { expect, it } from 'vitest';
import { describeInChromium, eventually, visit } from '../support/browser.js';
import { openShop } from './shop.js';

describeInChromium('the live page', () => {
  async function openPage(viewport = { width: 1280, height: 900 }) {
    const shop = await openShop();
    const visited = await visit(shop.sample.shop.url, { viewport });
    const dashboard = visited.page.frameLocator('iframe');
    const serviceCalled = (name: string) => ({
      switches: visited.page.getByRole('region', { name }),
      row: dashboard.getByRole('group', { name }),
    });
    const [payments, search] = [serviceCalled('payments'), serviceCalled('search')];
    await eventually(() => stateOf(search.row)).toBe('closed');
    await search.switches.waitFor();
    return { ...shop, ...visited, dashboard, payments, search };
  }

  const press = (within: Locator, name: string) => within.getByRole('button', { name }).click();
  const stateOf = (row: Locator) => row.locator('.badge').textContent();
  const reading = async (row: Locator, label: string) =>
    Number(await row.getByRole('listitem').filter({ hasText: label }).locator('b').textContent());

  /** Whether the fill of a series shows anywhere at this height of its chart. */
  const isDrawnAt = (row: Locator, series: string, height: number) =>
    row
      .locator(series)
      .evaluate(
        (path: any, y) => Array.from({ length: 60 }, (_, x) => path.isPointInFill({ x: x + 0.5, y })).includes(true),
        -height,
      );

  it('shows an outage and its recovery, driven by its buttons, with nothing from elsewhere', async () => {
    const { sample, page, dashboard, payments, search, origins, errors } = await openPage();
    await press(page.getByRole('banner'), 'Start traffic');
    await eventually(() => reading(payments.row, 'answered')).toBeGreaterThan(0);
    expect(await isDrawnAt(payments.row, '.circuit path.bad', 0.5)).toBe(false);

    await press(payments.switches, 'Hung');
    await eventually(() => stateOf(payments.row)).toBe('open');
    await eventually(() => reading(payments.row, 'refused')).toBeGreaterThan(0);
    await eventually(() => reading(payments.row, 'retries left')).toBeLessThan(20);
    await eventually(() => reading(search.row, 'answered')).toBeGreaterThan(0);
    await eventually(() => isDrawnAt(payments.row, '.circuit path.bad', 0.5)).toBe(true);
    expect(await isDrawnAt(payments.row, '.slots path.sea', 4.5)).toBe(true);
    expect(await isDrawnAt(payments.row, '.slots path.sea', 5.5)).toBe(false);
    expect(await dashboard.getByRole('status').textContent()).toContain('degraded');
    expect(await dashboard.getByRole('list', { name: 'Events' }).textContent()).toContain('from closed to open');

    await press(payments.switches, 'Healthy');
    await press(search.switches, 'Dead');
    await eventually(() => reading(search.row, 'fallback')).toBeGreaterThan(0);
    await eventually(() => stateOf(payments.row)).toBe('closed');

    await press(page.getByRole('banner'), 'Stop traffic');
    await eventually(() => reading(search.row, 'fallback')).toBe(0);
    expect([...origins]).toEqual([sample.shop.url]);
    expect(errors).toEqual([]);
  });

  it('works from the keyboard, follows changes made with curl, and fits a phone', async () => {
    const { page, payments, ask, setMode } = await openPage({ width: 360, height: 700 });
    const pressed = () => payments.switches.getByRole('button', { pressed: true }).textContent();
    for (const key of ['Tab', 'Tab', 'Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await eventually(pressed).toBe('Slow');
    expect((await ask('/switches')).body).toEqual({
      traffic: false,
      sale: false,
      modes: { payments: 'slow', search: 'healthy' },
    });

    await setMode('payments', 'flaky');
    await eventually(pressed).toBe('Flaky');
    expect(await page.evaluate('document.activeElement.textContent')).toBe('Slow');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  });

  it('says so when the shop stops', async () => {
    const { sample, page } = await openPage();
    await sample.close();

    await eventually(() => page.getByRole('alert').textContent()).toMatch(/not answering.+npm start/);
  });
});
