import { setTimeout as sleep } from 'node:timers/promises';
import { uncounted } from '../effects/index.js';
import { reasonOf, StoreError } from '../store/store.js';
import type { Clock } from '../support/clock.js';
import type { Script } from './script.js';

/** What is used of an ioredis `Redis` or `Cluster`. */
export interface RedisClient {
  readonly status: string;
  connect(): Promise<unknown>;
  eval(script: string, keyCount: number, ...args: (string | number)[]): Promise<unknown>;
  evalsha(sha: string, keyCount: number, ...args: (string | number)[]): Promise<unknown>;
}

/** What more is used of an ioredis `Redis` or `Cluster`, to open connections of the store's own. */
export interface IoRedis extends RedisClient {
  /** A cluster's. */
  nodes?(role: 'master'): IoRedis[];
  readonly options?: { readonly keyPrefix?: string };
  duplicate(options?: object): IoRedis;
  disconnect(): void;
  on(event: 'error', listener: () => void): IoRedis;
  call(command: string, ...args: (string | number)[]): Promise<unknown>;
}

/** A new client with the same settings. Its failures show in its commands. */
export function copyOf(client: IoRedis, options?: object): IoRedis {
  return client.duplicate(options).on('error', () => undefined);
}

export interface Reply<Result> {
  /** Redis's clock, in milliseconds. */
  readonly now: number;
  readonly result: Result;
}

/** With this many commands given up on, only one is sent per timeout, so that the client's queue stays short. */
const MAX_UNANSWERED = 100;
const CONNECTING = new Set(['wait', 'connecting', 'connect']);
const CONNECTING_POLL_MS = 10;

/** Runs scripts on the user's client, each within a time limit. It never changes or closes the client. */
export class Connection {
  /** Redis's clock less ours. Unknown at first, which makes the first script too late, and its reply tells. */
  private skewMs = -Infinity;
  private unanswered = 0;
  private lastSentAt = -Infinity;

  constructor(
    readonly client: IoRedis,
    private readonly timeoutMs: number,
    private readonly clock: Clock,
  ) {}

  /** The same over another client. */
  over(client: IoRedis): Connection {
    return new Connection(client, this.timeoutMs, this.clock);
  }

  /** Rejects with a `StoreError`. */
  run<Result>(script: Script, keys: string[], args: (string | number)[]): Promise<Reply<Result>> {
    return this.inTime((givesUpAt) => this.send<Result>(script, keys, args, givesUpAt));
  }

  /** The same for Lua that touches no key, and so may run late. It needs nothing of the server but `EVAL`. */
  ask<Result>(lua: string, ...args: string[]): Promise<Result> {
    return this.inTime(() => this.client.eval(lua, 0, ...args) as Promise<Result>);
  }

  private async inTime<Result>(send: (givesUpAt: number) => Promise<Result>): Promise<Result> {
    const now = this.clock.now();
    const givesUpAt = now + this.timeoutMs;
    if (this.client.status !== 'ready') await this.awaitConnection(givesUpAt);
    if (this.unanswered >= MAX_UNANSWERED && now - this.lastSentAt < this.timeoutMs) throw this.tooSlow(false);
    this.lastSentAt = now;

    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        this.unanswered++;
        reject(this.tooSlow(true));
      };
      const stopTiming = whenLate(givesUpAt - this.clock.now(), giveUp);
      // Inside a call or a request, a script would count as one of its writes, and outside them as unprotected.
      uncounted(() => send(givesUpAt))
        .then(resolve, (error: unknown) => reject(error instanceof StoreError ? error : failed(error)))
        .finally(stopTiming);
    });
  }

  /** Nothing is put in the client's offline queue, where it would wait for as long as Redis is down. */
  private async awaitConnection(givesUpAt: number): Promise<void> {
    // With `lazyConnect`. The client reports a failure through its own `error` event.
    if (this.client.status === 'wait') this.client.connect().catch(() => undefined);
    while (CONNECTING.has(this.client.status) && this.clock.now() < givesUpAt) await sleep(CONNECTING_POLL_MS);
    const { status } = this.client;
    if (status !== 'ready') throw new StoreError(`Redis is not connected (the client's status is "${status}")`);
  }

  private async send<Result>(
    { lua, sha }: Script,
    keys: string[],
    args: (string | number)[],
    givesUpAt: number,
  ): Promise<Reply<Result>> {
    for (let sentAt = this.clock.now(); sentAt < givesUpAt; sentAt = this.clock.now()) {
      const all = [...keys, Math.max(0, Math.floor(givesUpAt + this.skewMs)), ...args];
      const [now, result] = (await this.client.evalsha(sha, keys.length, ...all).catch((error: unknown) => {
        if (!reasonOf(error).startsWith('NOSCRIPT')) throw error;
        return this.client.eval(lua, keys.length, ...all);
      })) as [number | string, Result?];
      this.unanswered = 0;
      this.learnSkew(Number(now), sentAt);
      if (result !== undefined) return { now: Number(now), result };
    }
    // A client that reconnects sends a command again, so one that came too late may also have come in time.
    throw this.tooSlow(true);
  }

  /** A reply that waited to be read makes Redis's clock seem behind, so an estimate stands until a reply rules it out. */
  private learnSkew(redisNow: number, sentAt: number): void {
    // Redis's time is rounded down.
    const [least, most] = [redisNow - this.clock.now(), redisNow + 1 - sentAt];
    if (this.skewMs < least || this.skewMs > most) this.skewMs = least;
  }

  private tooSlow(inDoubt: boolean): StoreError {
    return new StoreError(`Redis did not answer within ${this.timeoutMs} ms`, inDoubt);
  }
}

/**
 * Timers run before sockets are read, so a busy process would otherwise blame Redis for a reply that is there.
 * Gives the function that calls it off.
 */
export function whenLate(ms: number, giveUp: () => void): () => void {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(giveUp)), Math.max(0, ms)).unref();
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}

/** An error that Redis itself sent, such as being out of memory, leaves no doubt. */
function failed(error: unknown): StoreError {
  return new StoreError(`Redis failed: ${reasonOf(error)}`, !(error instanceof Error && error.name === 'ReplyError'));
}
