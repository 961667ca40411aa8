import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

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
  if (process.env.CI) throw new Error(`${program} was not found. Install it: CI may not skip these tests.`);
  process.stderr.write(`Skipping the tests that need ${program}: it was not found.\n`);
  return false;
}
