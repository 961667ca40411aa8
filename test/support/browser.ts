import type { Browser, BrowserContextOptions } from 'playwright-core';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { chromiumPath, launchChromium, NO_CHROMIUM } from './chromium.js';
import { afterTest } from './cleanup.js';

const PATIENCE_MS = 60_000;
let browser: Browser;

export const eventually = <T>(read: () => T) => expect.poll(read, { timeout: PATIENCE_MS, interval: 100 });

/** Tests that use `visit`. Without Chromium they are skipped, except in CI. */
export function describeInChromium(name: string, tests: () => void) {
  const isSkipped = !chromiumPath && !process.env.CI;
  if (isSkipped) process.stderr.write(`Skipping the tests of ${name}. ${NO_CHROMIUM}\n`);
  describe.skipIf(isSkipped)(name, { timeout: 3 * PATIENCE_MS }, () => {
    beforeAll(async () => void (browser = await launchChromium()), 2 * PATIENCE_MS);
    afterAll(() => browser?.close());
    tests();
  });
}

/** A page, with the origins that it asks and the errors that it logs. */
export async function visit(url: string, options?: BrowserContextOptions) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  afterTest(() => page.close());
  page.setDefaultTimeout(PATIENCE_MS);
  const origins = new Set<string>();
  const errors: string[] = [];
  page.on('request', (request) => origins.add(new URL(request.url()).origin));
  page.on('pageerror', (error) => errors.push(error.message));
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  await page.goto(url);
  return { page, origins, errors };
}
