import { cpSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { run } from './run.js';

/** Builds and packs the checkout, and gives the tarball's path. */
export async function pack(scratch) {
  await run('.', 'npm', 'pack', '--pack-destination', scratch);
  const tarball = readdirSync(scratch).find((name) => name.endsWith('.tgz'));
  return join(scratch, tarball);
}

/** Commits the working tree to a new repository, so that changes not yet committed are checked too. Gives its URL. */
export async function commitCopy(scratch) {
  const repository = join(scratch, 'repository');
  const files = await run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, join(repository, file));
  const git = (...args) => run(repository, 'git', '-c', 'user.name=check', '-c', 'user.email=check@localhost', ...args);
  await git('init');
  await git('add', '--all');
  await git('commit', '--no-gpg-sign', '--message', 'Copy the working tree');
  return `git+${pathToFileURL(repository)}`;
}
