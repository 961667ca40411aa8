import { randomUUID } from 'node:crypto';
import type { ExecuteOptions } from 'nestjs-breakwater';
import { expect, it } from 'vitest';
import { ourLogs } from './logs.js';
import { until } from './redis.js';
import { answer, startServer } from './server.js';
import { liveSubject } from './subject.js';

export const ATTEMPTS = 3;
const RETRY = { attempts: ATTEMPTS, backoff: () => 1 };

export const uniqueName = () => `orders-${randomUUID().slice(0, 8)}`;

/** A method with `@Retry()`, in a real application. */
export async function retrying(policies: ExecuteOptions = {}) {
  const subject = await liveSubject('promise', { retry: RETRY, ...policies }, { defaults: { budget: false } });
  const { url } = await startServer(answer(503));
  const unavailable = () => fetch(url);

  /** How often the method runs if it does this work, whether or not that fails, and then makes a GET that gets 503. */
  async function attemptsOf(work: (attempt: number) => unknown) {
    let attempts = 0;
    const response = await subject.call(async () => {
      attempts++;
      await (async () => work(attempts))().catch(() => undefined);
      return unavailable();
    });
    expect(response.status).toBe(503);
    return attempts;
  }

  /** What work ends with in the second attempt, if a branch that the first left behind has just done it too. */
  async function afterLeftover(work: () => unknown) {
    let resume: () => void;
    let leftover: Promise<unknown> | undefined;
    return subject
      .call(async () => {
        if (leftover) return (resume(), await leftover, (async () => work())().catch((error) => ({ error })));
        leftover = new Promise<void>((resolve) => (resume = resolve)).then(work);
        return unavailable();
      })
      .then((result) => result?.error ?? result);
  }

  return { ...subject, attemptsOf, afterLeftover };
}

export interface Store {
  write(): unknown;
  /** Default: nothing. */
  read?(): unknown;
  /** How many writes the server has taken. */
  count(): Promise<number>;
  /** The verb and the target, as the log gives them. */
  logged: string;
}

export const expectCount = (store: Pick<Store, 'count'>, count: number) =>
  until(async () => expect(await store.count()).toBe(count));

/** What holds for every client. Where it can, `open` gives one that is still connecting. */
export function itSeesWrites(open: () => Promise<Store>) {
  it('does a write once, though a GET after it gets 503', async () => {
    const { attemptsOf, eventsOf } = await retrying();
    const store = await open();
    expect(await attemptsOf(store.write)).toBe(1);
    await expectCount(store, 1);
    expect(eventsOf('retry-withheld')).toMatchObject([{ reason: 'unkeyed-write' }]);
    expect(ourLogs().join('\n')).toContain(store.logged);
  });

  it('judges each of 200 concurrent calls by its own commands', async () => {
    const { attemptsOf } = await retrying();
    const store = await open();
    const writes = Array.from({ length: 200 }, (_, index) => index % 2 === 1);
    const attempts = await Promise.all(
      writes.map((isWrite) => attemptsOf(isWrite ? store.write : () => store.read?.())),
    );
    expect(attempts).toEqual(writes.map((isWrite) => (isWrite ? 1 : ATTEMPTS)));
    await expectCount(store, 100);
  });

  it('blames no call for a write from outside', async () => {
    const { attemptsOf } = await retrying();
    const store = await open();
    const [attempts] = await Promise.all([attemptsOf(() => store.read?.()), store.write()]);
    expect(attempts).toBe(ATTEMPTS);
    await expectCount(store, 1);
  });

  it('sends the write of a branch that was left behind, fails that of the retry, and goes on working', async () => {
    const { afterLeftover } = await retrying();
    const store = await open();
    expect((await afterLeftover(store.write)).message).toContain('was not sent');
    await store.write();
    await expectCount(store, 2);
  });
}
