import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';

/** Starts a script beside this one, and waits for its first message. */
export async function startChild<Message>(script: string, ...args: string[]): Promise<[Message, ChildProcess]> {
  const child = fork(new URL(script, import.meta.url), args, { execArgv: ['--expose-gc'] });
  const died = once(child, 'exit').then(([code]) =>
    Promise.reject(new Error(`${script} ${args[0]} exited with ${code}`)),
  );
  const [message] = await Promise.race([once(child, 'message'), died]);
  return [message as Message, child];
}

export async function stopChild(child: ChildProcess): Promise<void> {
  if (child.kill()) await once(child, 'exit');
}

/** Runs a script in a process of its own, for the one result that it sends. */
export async function measureIn<Result>(script: string, ...args: string[]): Promise<Result> {
  const [result, child] = await startChild<Result>(script, ...args);
  await stopChild(child);
  return result;
}

/** Sends a child's result. It then lives until its parent stops it or goes away. */
export function sendToParent(result: object | number): void {
  process.once('disconnect', () => process.exit());
  process.send?.(result);
}
