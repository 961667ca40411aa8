import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const HOW_TO_INSTALL = 'On Debian, run: sudo apt-get install $(cat .ci/packages)';

/** For `describe.runIf`. */
export function hasProgram(program: string, env = process.env) {
  return wasFound(program, spawnSync(program, ['--version'], { env }).status === 0);
}

/** The same for a program that has no `--version`. */
export function isOnPath(program: string, env = process.env) {
  const folders = env.PATH?.split(delimiter) ?? [];
  return wasFound(
    program,
    folders.some((folder) => existsSync(join(folder, program))),
  );
}

function wasFound(program: string, isThere: boolean) {
  if (isThere) return true;
  if (process.env.CI) throw new Error(`${program} was not found. CI may not skip these tests. ${HOW_TO_INSTALL}`);
  process.stderr.write(`Skipping the tests that need ${program}: it was not found. ${HOW_TO_INSTALL}\n`);
  return false;
}
