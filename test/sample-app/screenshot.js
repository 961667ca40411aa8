// Plays a minute of trouble on the live page and saves a picture of it. See docs/sample-app.md.
import { setTimeout as sleep } from 'node:timers/promises';
import { startSample } from '../../sample-app/dist/sample.js';
import { launchChromium } from '../support/chromium.js';

const [path = 'docs/images/live-page.png'] = process.argv.slice(2);

const SCENES = [
  { service: 'payments', mode: 'Healthy', seconds: 8 },
  { service: 'payments', mode: 'Flaky', seconds: 3 },
  { service: 'payments', mode: 'Healthy', seconds: 5 },
  { service: 'search', mode: 'Dead', seconds: 9 },
  { service: 'search', mode: 'Healthy', seconds: 3 },
  { service: 'payments', mode: 'Slow', seconds: 7 },
  { service: 'payments', mode: 'Healthy', seconds: 11 },
  { service: 'payments', mode: 'Hung', seconds: 15 },
];

const browser = await launchChromium();
const sample = await startSample({ logger: ['error'] });
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 1020 } });
  await page.goto(sample.shop.url);
  await page.getByRole('button', { name: 'Start traffic' }).click();
  for (const { service, mode, seconds } of SCENES) {
    await page.getByRole('region', { name: service }).getByRole('button', { name: mode }).click();
    await sleep(seconds * 1000);
  }
  await page.screenshot({ path, fullPage: true });
  console.log(`Saved ${path}`);
} finally {
  await browser.close();
  await sample.close();
}
