import { spawnSync } from 'node:child_process';

/** For `describe.runIf`. */
export function hasProgram(program: string, env = process.env) {
  if (spawnSync(program, ['--version'], { env }).status === 0) return true;
  if (process.env.CI) throw new Error(`${program} was not found. Install it: CI may not skip these tests.`);
  process.stderr.write(`Skipping the tests that need ${program}: it was not found.\n`);
  return false;
}
