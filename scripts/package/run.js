import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const LIMITS = { timeout: 600_000, maxBuffer: 64 * 1024 * 1024 };

/** Gives a command's output. If it fails, the error holds all that it printed. */
export async function run(cwd, command, ...args) {
  try {
    return (await promisify(execFile)(command, args, { cwd, ...LIMITS })).stdout;
  } catch (cause) {
    const how = cause.killed ? 'timed out' : `failed (${cause.code})`;
    throw new Error(`"${command} ${args.join(' ')}" ${how} in ${cwd}\n${cause.stdout}${cause.stderr}`, { cause });
  }
}

/** Prints how one step went, and says whether it passed. A failure sets the exit code, and other steps go on. */
export async function step(name, work) {
  const startedAt = performance.now();
  try {
    await work();
    console.log(`ok      ${name} (${Math.round((performance.now() - startedAt) / 1000)} s)`);
    return true;
  } catch (error) {
    console.error(`FAILED  ${name}\n${error.message}`);
    process.exitCode = 1;
    return false;
  }
}
