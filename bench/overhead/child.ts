import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const TIMEOUT_MS = 300_000;

/** Runs a script of this folder in a fresh process of the same Node, and gives the JSON that it prints. */
export async function measureIn<Result>(script: string, ...args: string[]): Promise<Result> {
  const command = ['--expose-gc', fileURLToPath(new URL(script, import.meta.url)), ...args];
  const { stdout } = await promisify(execFile)(process.execPath, command, { timeout: TIMEOUT_MS });
  return JSON.parse(stdout) as Result;
}
