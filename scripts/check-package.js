// Installs the package as users do, outside the checkout, and runs the apps in test/consumers against it.
// It needs the npm registry, git and redis-server.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { checkConsumer } from './package/consumer.js';
import { run, step } from './package/run.js';
import { commitCopy, pack } from './package/sources.js';

const scratch = mkdtempSync(join(tmpdir(), 'breakwater-package-'));
const tarball = await pack(scratch);
const gitUrl = await commitCopy(scratch);
const consumer = (name, source, ...fixtures) => checkConsumer({ name, source, fixtures, scratch });

async function checkShops() {
  await consumer('nest11-cjs', tarball, 'shop', 'nest11-cjs');
  await consumer('nest12-esm', tarball, 'shop', 'nest12-esm');
}

async function checkPackaging() {
  await step('publint', () => run('.', 'npx', '--no', '--', 'publint', '--strict', tarball));
  await step('are the types wrong', () => run('.', 'npx', '--no', '--', 'attw', tarball));
  const packed = await consumer('bare', tarball, 'bare');
  const cloned = await consumer('bare-from-git', gitUrl, 'bare');
  // Each install from git builds the package anew. If the bytes are the same, the other apps need not wait for that.
  await step('git gives the same files as the tarball', () =>
    run(scratch, 'git', 'diff', '--no-index', '--stat', '--exit-code', packed, cloned),
  );
}

await Promise.all([checkShops(), checkPackaging()]);
if (process.exitCode) console.error(`The apps are kept in ${scratch}`);
else rmSync(scratch, { recursive: true });
