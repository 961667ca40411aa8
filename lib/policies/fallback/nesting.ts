import { AsyncLocalStorage } from 'node:async_hooks';
import { finalize, Observable, tap } from 'rxjs';
import type { PolicyExecution } from '../../core/contract.js';

/** A fallback may call its own method with other arguments, as for a parent category, this many times over. */
const MAX_DEPTH = 10;

interface Running {
  readonly dependency: string;
  readonly methodId: unknown;
  readonly instance: unknown;
  readonly args: readonly unknown[];
  isDone: boolean;
}

/** The fallbacks that the running code is inside of. */
const around = new AsyncLocalStorage<readonly Running[]>();
let open = 0;

/** Whether the call was made by its own fallback, as when two methods fall back on each other. */
export function isInOwnFallback({ dependency, methodId, instance, args }: PolicyExecution<unknown>): boolean {
  const own =
    around
      .getStore()
      ?.filter((running) => running.methodId === methodId && running.dependency === dependency && !running.isDone) ??
    [];
  // A handler gets the error before the arguments.
  const isRepeat = (running: Running): boolean =>
    running.instance === instance && running.args.every((arg, index) => args.at(index - running.args.length) === arg);
  return own.length >= MAX_DEPTH || own.some(isRepeat);
}

export function asFallbackOf(
  { dependency, methodId, instance, args }: PolicyExecution<unknown>,
  answer: Observable<unknown>,
): Observable<unknown> {
  return new Observable((subscriber) => {
    const running = { dependency, methodId, instance, args, isDone: false };
    const done = (): void => void (running.isDone = true);
    open++;
    // Before Node 24, each storage that is enabled slows every Promise.
    const watched = answer.pipe(
      tap({ next: done, error: done, finalize: done }),
      finalize(() => --open === 0 && around.disable()),
    );
    const outer = around.getStore()?.filter(({ isDone }) => !isDone) ?? [];
    return around.run([...outer, running], () => watched.subscribe(subscriber));
  });
}
