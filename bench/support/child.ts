import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { basename } from 'node:path';

type Commands = Record<string, (argument: never) => Promise<unknown>>;

/** A process that runs a `*.process.ts` file, and takes one command at a time. */
export class Child<Served extends Commands> {
  private readonly process: ChildProcess;
  private readonly exited: Promise<unknown>;
  private readonly ready: Promise<unknown>;

  constructor(
    private readonly file: URL,
    seed: number,
  ) {
    // The flag seeds `Math.random`, from which every contender draws its jitter.
    this.process = fork(file, { execArgv: [`--random-seed=${seed}`] });
    this.exited = once(this.process, 'exit');
    this.ready = once(this.process, 'message');
  }

  /** Rejects if the process dies first. */
  async ask<Name extends keyof Served>(
    name: Name,
    argument: Parameters<Served[Name]>[0],
  ): Promise<Awaited<ReturnType<Served[Name]>>> {
    await this.whileAlive(this.ready);
    this.process.send({ name, argument });
    const [{ result }] = await this.whileAlive(once(this.process, 'message'));
    return result;
  }

  async stop(): Promise<void> {
    this.process.kill();
    await this.exited;
  }

  private whileAlive<Result>(work: Promise<Result>): Promise<Result> {
    const death = this.exited.then(() => Promise.reject(new Error(`${basename(this.file.pathname)} ended early.`)));
    return Promise.race([work, death]);
  }
}

/** The child's side. A command that throws ends the process, and so does the loss of its parent. */
export function serve(commands: Commands): void {
  process.on('disconnect', () => process.exit());
  process.on('message', async ({ name, argument }: { name: string; argument: never }) => {
    process.send?.({ result: await commands[name]?.(argument) });
  });
  process.send?.('ready');
}
