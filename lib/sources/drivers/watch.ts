import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, sep } from 'node:path';
import { logger } from '../../support/logger.js';
import { processWide } from '../../support/process-wide.js';
import { listenOnce } from '../listen.js';
import type { PatchedDriver } from './driver.js';
import { DRIVER_CHANNELS, PATCHED_DRIVERS } from './list.js';

const load = createRequire(join(process.cwd(), 'index.js'));
const seenCopies = processWide('driver copies', () => new Set<string>());

/** Makes the drivers that are loaded by now report their effects. Calling it again finds those that have loaded since. */
export function watchDrivers(): void {
  DRIVER_CHANNELS.forEach(listenOnce);
  const files = Object.keys(load.cache);
  for (const driver of PATCHED_DRIVERS) {
    const folder = `${sep}${join('node_modules', driver.name)}${sep}`;
    for (const file of files) {
      const at = file.lastIndexOf(folder);
      if (at >= 0) patchCopy(driver, file.slice(0, at + folder.length));
    }
  }
}

function patchCopy(driver: PatchedDriver, root: string): void {
  if (seenCopies.has(root)) return;
  seenCopies.add(root);
  const [lowest, highest] = driver.majors;
  try {
    const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')) as { version: string };
    const major = parseInt(version);
    if (major < lowest || major > highest) throw new Error(`its version is ${version}`);
    driver.patch({ version, load: (file): unknown => load(join(root, file)) });
  } catch (error) {
    logger.warn(
      `The writes of ${driver.name} are not seen, since ${(error as Error).message}. Call markWrite() before each one that a retry must not repeat.`,
    );
  }
}
