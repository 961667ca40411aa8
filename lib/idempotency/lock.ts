import { setTimeout as sleep } from 'node:timers/promises';
import { detached } from '../context/call-context.js';
import type { Found, Hold } from '../store/record-store.js';
import { reasonOf, StoreError } from '../store/store.js';
import type { Payload } from './payload.js';
import type { RecordKeeper } from './record-keeper.js';
import { type Answer, encodeEnding } from './record.js';

const RENEWALS_PER_LOCK = 3;
/** A last write that fails is tried again soon, and then each second, for about five minutes. */
const LAST_WRITE = { firstWaitMs: 50, longestWaitMs: 1000, tries: 300 };

export interface LockTerms {
  readonly hold: Hold;
  readonly lockMs: number;
  readonly stream: Payload['stream'];
  readonly warn: (problem: string) => void;
}

/** One request's lock on a key. It is renewed from when it is taken until it is finished or released. */
export class Lock {
  private timer: NodeJS.Timeout | undefined = undefined;
  private ending: Promise<void> | undefined = undefined;
  private renewal: Promise<void> | undefined = undefined;

  constructor(
    private readonly keeper: RecordKeeper,
    private readonly terms: LockTerms,
  ) {}

  /** Gives what is there if the key is another's. */
  async take(): Promise<Found | undefined> {
    const { hold, lockMs } = this.terms;
    try {
      const found = await this.keeper.store.claim(hold, lockMs);
      if (found) return found;
      this.keeper.onLocked(this);
      this.timer = detached(() => setInterval(() => this.renew(), lockMs / RENEWALS_PER_LOCK).unref());
      return undefined;
    } catch (error) {
      // The handler will not run, so a claim that did get through must not pass for a crash.
      if (error instanceof StoreError && error.inDoubt) this.release();
      throw error;
    }
  }

  finish(answer: Answer): void {
    const { hold, stream, lockMs } = this.terms;
    const save = (kept: Answer, content?: string): void => {
      const ending = encodeEnding(kept, content);
      this.end(() => this.keeper.store.finish(hold, ending));
    };
    if (!stream) return save(answer);
    // Without the whole body, no repeat can be shown to be the same request.
    void detached(() => stream.whole(lockMs)).then((content) => save(content ? answer : { kind: 'not-kept' }, content));
  }

  release(): void {
    this.end(() => this.keeper.store.release(this.terms.hold));
  }

  /** The handler has written after all, so a repeat that has yet to come must not run. */
  takeBack(write: string): void {
    this.terms.warn(`a handler made a write (${write}) after its key was freed. Start background work with detached()`);
    const retake = async (): Promise<void> => {
      await this.ending;
      if (!(await this.take())) this.finish({ kind: 'unknown' });
    };
    detached(retake).catch((error: unknown) => this.terms.warn(`a key could not be taken back: ${reasonOf(error)}`));
  }

  private renew(): void {
    const { hold, lockMs, warn } = this.terms;
    this.renewal ??= this.keeper.store
      .renew(hold, lockMs)
      .catch((error: unknown) => warn(`a lock could not be renewed: ${reasonOf(error)}`))
      .finally(() => (this.renewal = undefined));
  }

  private end(write: () => Promise<void>): void {
    clearInterval(this.timer);
    this.ending = detached(() => this.persist(write)).then(() => this.keeper.onUnlocked(this));
  }

  private async persist(write: () => Promise<void>): Promise<void> {
    // Usually there is none, and the write is on its way to the store before the response is on its way to the caller.
    if (this.renewal) await this.renewal;
    for (let tries = 0; tries < LAST_WRITE.tries; tries++) {
      try {
        return await write();
      } catch (error) {
        if (this.keeper.isStopped) return;
        this.terms.warn(`a record could not be saved yet: ${reasonOf(error)}`);
        await sleep(Math.min(LAST_WRITE.firstWaitMs * 2 ** tries, LAST_WRITE.longestWaitMs), undefined, { ref: false });
      }
    }
  }
}
