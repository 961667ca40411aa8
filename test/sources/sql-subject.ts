import type { BreakwaterOptions, ExecuteOptions } from 'nestjs-breakwater';
import { afterTest } from '../support/cleanup.js';
import { answer, startServer } from '../support/server.js';
import { liveSubject } from '../support/subject.js';

export const closing = <T>(client: T, close: (client: T) => unknown) => (afterTest(() => close(client)), client);

/** A method that is tried three times, whose dependency answers 503. */
export async function retrying(policies: ExecuteOptions = {}, options: BreakwaterOptions = {}) {
  const { url } = await startServer(answer(503));
  const subject = await liveSubject(
    'promise',
    { retry: { delayMs: 0 }, ...policies },
    { defaults: { budget: false }, ...options },
  );
  /** How often the work ran, when a GET that gets 503 follows it. */
  async function runsOf(work: (run: number) => unknown) {
    let runs = 0;
    await subject.call(async () => (await work(++runs), fetch(url)));
    return runs;
  }
  return { ...subject, url, runsOf };
}

export const ignore = () => undefined;
