import type { Observer, Unsubscribable } from 'rxjs';
import { isThenable } from '../../support/shapes.js';
import type { Timer, Timers } from '../../support/timers.js';

/** The most values that are kept for a slow reader. Only a source that cannot be paused, such as an Observable, gets there. */
const MAX_BUFFERED = 10_000;

interface Held {
  subscription: Unsubscribable | undefined;
}

/** A reader who calls `next()` and never `return()` would keep a slot and a socket for good. */
const dropped = new FinalizationRegistry<Held>(({ subscription }) => subscription?.unsubscribe());

/** Being watched takes a stream through the slow collector, and most are over by then. */
const WATCHED_AFTER_MS = 1000;

/**
 * A generator queues `return` behind a `next` that is pending, which a silent source never answers. So `leave` is called
 * first. If the reader is waiting, it must make that `next` settle.
 */
export function whenLeft<Stream extends AsyncGenerator>(stream: Stream, leave: () => void): Stream {
  for (const name of ['return', 'throw'] as const) {
    const original = stream[name];
    const value = (given: unknown): unknown => {
      leave();
      return original.call(stream, given);
    };
    Object.defineProperty(stream, name, { value, configurable: true, writable: true });
  }
  return stream;
}

/** What a generator's pump needs of its reader. */
export interface Pull {
  readonly isWanted: boolean;
  readonly wasLeftWaiting: boolean;
  sourceEnded: Promise<void> | undefined;
  /** Calls the listener once, when the reader next asks for a value or leaves. */
  whenWanted(listener: () => void): void;
  /** For work that keeps to this reader's pace while it reads, and may go on without it. */
  follower(): Pull;
}

type Step = IteratorResult<unknown, void>;

/** A `next` that has no answer yet. */
class Read {
  /** One that was made before this had its answer. */
  later: Read | undefined = undefined;

  constructor(
    readonly resolve: (step: Step | Promise<Step>) => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

async function* nothing(): AsyncGenerator<never, void, undefined> {
  // Its methods are replaced. Callers and libraries tell a stream by its being a real generator.
}

/** Joins a reader who pulls values to a chain that pushes them. As a generator, it would cost five Promises for each value. */
export class Demand implements Observer<unknown>, Pull {
  /** The reader has left while it was waiting for a value. */
  wasLeftWaiting = false;

  /** Resolves when the generator that gave the last value has run its `finally`. */
  sourceEnded: Promise<void> | undefined = undefined;

  private readonly held: Held = { subscription: undefined };
  private readonly values: unknown[] = [];
  private firstRead: Read | undefined = undefined;
  private lastRead: Read | undefined = undefined;
  /** Keeps the stream from being collected, and so cancelled, while a `next` is pending. */
  private awaited: object | undefined = undefined;
  /** What is asked after `return` is answered after it. */
  private left: Promise<void> | undefined = undefined;
  /** The stream, until it is watched. */
  private young: object | undefined = undefined;
  private aging: Timer | undefined = undefined;
  private sleeper: (() => void) | undefined = undefined;
  private ending: { readonly error: unknown } | 'complete' | undefined = undefined;
  private subscribe: (() => Unsubscribable) | undefined = undefined;

  /** One that has failed already needs no `timers`. */
  constructor(private readonly timers?: Timers) {}

  /** The reader is waiting for a value, or has yet to ask for its first. */
  get isWanted(): boolean {
    return this.firstRead !== undefined || this.subscribe !== undefined;
  }

  next(value: unknown): void {
    const read = this.takeRead();
    if (read) read.resolve(this.stepOf(value));
    else if (this.ending) return;
    else if (this.values.length < MAX_BUFFERED) this.values.push(value);
    else
      this.error(
        new RangeError(`A stream's reader is ${MAX_BUFFERED} values behind. Make its source an async generator.`),
      );
  }

  error(error: unknown): void {
    this.ending ??= { error };
    this.endReads();
  }

  complete(): void {
    this.ending ??= 'complete';
    this.endReads();
  }

  whenWanted(listener: () => void): void {
    const earlier = this.sleeper;
    this.sleeper = earlier ? (): void => (earlier(), listener()) : listener;
  }

  follower(): Pull {
    const isWanted = (): boolean => this.isWanted || !this.held.subscription;
    return {
      get isWanted(): boolean {
        return isWanted();
      },
      wasLeftWaiting: false,
      sourceEnded: undefined,
      whenWanted: (listener) => this.whenWanted(listener),
      follower: () => this.follower(),
    };
  }

  /** Nothing starts until the first value is asked for. */
  read(subscribe: () => Unsubscribable): AsyncGenerator<unknown, void, undefined> {
    const stream: AsyncGenerator<unknown, void, undefined> = nothing();
    this.subscribe = subscribe;
    this.young = stream;
    stream.next = () => this.pull(stream);
    stream.return = (value) => (this.left ??= this.leave()).then(async () => ({ value: await value, done: true }));
    stream.throw = (error) => this.leaveWith(error);
    return stream;
  }

  onTimer(): void {
    dropped.register(this.young as object, this.held);
    this.young = undefined;
  }

  private pull(stream: object): Promise<Step> {
    if (this.left) return this.left.then(() => ({ value: undefined, done: true }));
    if (this.values.length > 0) return Promise.resolve(this.stepOf(this.values.shift()));
    this.awaited = stream;
    return new Promise(this.ask);
  }

  private readonly ask = (resolve: Read['resolve'], reject: Read['reject']): void => {
    const { subscribe } = this;
    const read = new Read(resolve, reject);
    if (this.lastRead) this.lastRead.later = read;
    this.firstRead ??= read;
    this.lastRead = read;
    this.subscribe = undefined;
    if (subscribe) {
      this.aging = this.timers?.set(WATCHED_AFTER_MS, this);
      this.held.subscription = subscribe();
    }
    if (this.ending) this.endReads();
    else this.wake();
  };

  /** As with `yield`, a Promise is awaited, and its rejection ends the stream. An Observable may emit one. */
  private stepOf(value: unknown): Step | Promise<Step> {
    if (!isThenable(value)) return { value, done: false };
    return Promise.resolve(value).then(
      (settled) => ({ value: settled, done: false }),
      (error: unknown) => this.leaveWith(error),
    );
  }

  private leaveWith(error: unknown): Promise<never> {
    return (this.left ??= this.leave()).then(() => Promise.reject(error));
  }

  private takeRead(): Read | undefined {
    const read = this.firstRead;
    this.firstRead = read?.later;
    if (!this.firstRead) this.lastRead = this.awaited = undefined;
    return read;
  }

  /** Only the first read gets an error, as with any generator. */
  private endReads(): void {
    if (!this.firstRead) return;
    this.release();
    for (let read = this.takeRead(); read; read = this.takeRead()) {
      if (typeof this.ending === 'object') read.reject(this.ending.error);
      else read.resolve({ value: undefined, done: true });
      this.ending = 'complete';
    }
  }

  private async leave(): Promise<void> {
    this.wasLeftWaiting ||= this.firstRead !== undefined;
    // After a `break` the source is paused at a `yield`, so it closes at once.
    const source = this.ending || this.wasLeftWaiting ? undefined : this.sourceEnded;
    this.subscribe = undefined;
    this.values.length = 0;
    this.ending = 'complete';
    this.release();
    this.endReads();
    await source;
  }

  private release(): void {
    const { subscription } = this.held;
    this.held.subscription = this.young = undefined;
    this.aging?.cancel();
    subscription?.unsubscribe();
    this.wake();
  }

  private wake(): void {
    const { sleeper } = this;
    this.sleeper = undefined;
    sleeper?.();
  }
}
