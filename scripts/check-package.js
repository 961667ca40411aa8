// Installs the package as users do, outside the checkout, and runs the apps in test/consumers against it.
// It needs the npm registry and redis-server. `--git` also installs from a git URL, which fetches every
// development dependency again and takes two minutes.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { checkConsumer } from './package/consumer.js';
import { run, step } from './package/run.js';
import { commitCopy, pack } from './package/sources.js';

const { values } = parseArgs({ options: { git: { type: 'boolean' } } });
const scratch = mkdtempSync(join(tmpdir(), 'breakwater-package-'));
const tarball = await pack(scratch);
const consumer = (name, source, ...fixtures) => checkConsumer({ name, source, fixtures, scratch });

async function checkPackaging() {
  await step('publint', () => run('.', 'npx', '--no', '--', 'publint', '--strict', tarball));
  await step('are the types wrong', () => run('.', 'npx', '--no', '--', 'attw', tarball));
  const packed = await consumer('bare', tarball, 'bare');
  if (!values.git) return;
  const cloned = await consumer('bare-from-git', await commitCopy(scratch), 'bare');
  // If the bytes are the same, the other apps need no build of their own.
  await step('git gives the same files as the tarball', () =>
    run(scratch, 'git', 'diff', '--no-index', '--stat', '--exit-code', packed, cloned),
  );
}

await Promise.all([
  ...['nest11-cjs', 'nest12-esm'].map((name) => consumer(name, tarball, 'shop', name)),
  checkPackaging(),
]);
if (process.exitCode) console.error(`The apps are kept in ${scratch}`);
else rmSync(scratch, { recursive: true });
