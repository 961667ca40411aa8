import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';

/**
 * Also waits for what the process forked, which holds its output open. Redis rewrites its log in a fork, which
 * outlives it and goes on writing to its folder.
 */
export async function stopProcess(child: ChildProcess, signal: NodeJS.Signals = 'SIGKILL') {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill(signal);
  await once(child, 'close');
}
