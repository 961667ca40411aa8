import { AsyncResource } from 'node:async_hooks';
import { types } from 'node:util';
import { noop, Observable, type Observer } from 'rxjs';
import { onShallowStack } from '../../support/trampoline.js';
import { scopeStorage } from '../storage.js';
import { type Pull, whenLeft } from './demand.js';
import type { Entered, ValueKind } from './value-kind.js';

type Stream = AsyncGenerator<unknown, unknown, undefined>;

/** Only a generator. Any other async iterable, such as a Node stream, is a value that the method hands over. */
export function isAsyncGenerator(result: unknown): result is Stream {
  return (
    typeof result === 'object' && result !== null && Symbol.asyncIterator in result && types.isGeneratorObject(result)
  );
}

export const streamValue: ValueKind<Stream> = {
  read(stream, sink): void {
    const { attempt } = sink;
    const pump = new Pump(stream, sink, sink.demand, () => attempt.flowListeners && attempt.noteFlow(true));
    attempt.isStream = true;
    sink.waitOn(pump, true);
    if (sink.closed) pump.unsubscribe();
    pump.start();
  },

  toObservable: (stream, demand) =>
    new Observable((subscriber) => {
      const pump = new Pump(stream, subscriber, demand);
      pump.start();
      return pump;
    }),

  keepContext(stream, first, enter): Stream {
    first.leave();
    const reading: Reading = { leave: noop };
    return whenLeft(inContext(stream, enter, reading), () => reading.leave());
  },
};

/** Takes each value from a generator when the caller wants one. */
class Pump {
  private state: 'pulling' | 'paused' = 'pulling';
  private stopped = false;
  private onEnded: () => void = noop;
  private readonly ended = new Promise<void>((resolve) => (this.onEnded = resolve));
  /** A generator goes on in the context of whoever asks for its next value, which is the reader's. */
  private readonly context = new AsyncResource('BreakwaterStream');

  constructor(
    private readonly stream: Stream,
    private readonly observer: Observer<unknown>,
    private readonly demand: Pull | undefined,
    private readonly onWanted?: () => void,
  ) {}

  start(): void {
    if (this.stopped) void Promise.resolve().then(this.onDone);
    else this.stream.next().then(this.onStep, this.onError);
  }

  unsubscribe(): void {
    this.stopped = true;
    // Not at once, since its `finally` may call back into whatever is stopping it.
    if (this.state === 'paused') void Promise.resolve().then(this.onWake);
  }

  private readonly onStep = (step: IteratorResult<unknown>): void => {
    const { demand } = this;
    if (step.done) return this.onDone();
    try {
      if (!this.stopped) this.observer.next(step.value);
    } catch (error) {
      return void this.stream
        .return(undefined)
        .finally(() => this.onError(error))
        .catch(noop);
    }
    if (this.stopped || !demand) return this.pull();
    demand.sourceEnded = this.ended;
    if (demand.isWanted) return this.pull();
    this.state = 'paused';
    demand.whenWanted(this.onWake);
  };

  private readonly onWake = (): void => {
    if (this.state !== 'paused') return;
    if (!this.stopped && !this.demand?.isWanted) return this.demand?.whenWanted(this.onWake);
    this.state = 'pulling';
    onShallowStack(Pump.resume, this);
  };

  private static resume(pump: Pump): void {
    pump.context.runInAsyncScope(pump.pull, pump);
  }

  private pull(): void {
    if (this.stopped) return void this.stream.return(undefined).then(this.onDone, this.onError);
    this.onWanted?.();
    this.stream.next().then(this.onStep, this.onError);
  }

  private readonly onDone = (): void => {
    this.observer.complete();
    this.onEnded();
  };

  private readonly onError = (error: unknown): void => {
    this.observer.error(error);
    this.onEnded();
  };
}

interface Reading {
  /** Passes the reader's `return` on, if it is waiting for a value. */
  leave(): void;
}

async function* inContext(stream: Stream, enter: () => Entered, reading: Reading): Stream {
  const { scope, fail, leave } = enter();
  const inside = <Result>(step: () => Result): Result => scopeStorage.run(scope, step);
  const passOn = (): void => void inside(() => stream.return(undefined)).catch(noop);
  try {
    for (;;) {
      reading.leave = passOn;
      const { done, value } = await inside(() => stream.next());
      reading.leave = noop;
      if (done) return value;
      yield value;
    }
  } catch (error) {
    fail();
    throw error;
  } finally {
    await inside(() => stream.return(undefined)).finally(leave);
  }
}
