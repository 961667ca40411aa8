import { type CircuitBoard, isIdle, type Posting, type Reading } from '../store/circuit-board.js';
import { EXCHANGE, type ExchangeReply } from './board.lua.js';
import type { Connection } from './connection.js';
import type { RedisReports } from './redis-reports.js';

/** Keeps each command short, since Redis does nothing else while it runs. */
const POSTINGS_PER_COMMAND = 200;
/** States are also read in turn, since the stream of changes misses those that expire or that 0.1.0 writes. */
const READ_IN_TURN = 25;

/**
 * All its keys have one hash tag, so that one command serves many dependencies, on a cluster too.
 * A posting with nothing to say is answered from memory until Redis reports that its state has changed.
 */
export class RedisBoard implements CircuitBoard {
  private readonly states = new Map<string, string>();
  private cursor = '0';
  private turn = 0;

  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
    private readonly reports: RedisReports,
    readonly checkAccess: () => Promise<string | undefined>,
  ) {}

  async exchange(
    replica: string,
    noteTtlMs: number,
    postings: Posting[],
  ): Promise<{ now: number; readings: Reading[] }> {
    const heard = new Map<Posting, Reading>();
    const known = (posting: Posting): Reading | undefined => {
      const state = this.states.get(posting.dependency);
      return heard.get(posting) ?? (state === undefined ? undefined : { state, notes: [] });
    };
    const turns = Math.ceil(postings.length / READ_IN_TURN);
    const turn = turns > 1 ? this.turn++ % turns : 0;
    let due = postings.filter((posting, index) => !isIdle(posting) || index % turns === turn || !known(posting));
    let now: number;
    // With nothing due there is still one command, which brings the changes and tells whether Redis is there.
    do {
      now = await this.send(replica, noteTtlMs, due.slice(0, POSTINGS_PER_COMMAND), heard);
      due = [...new Set([...due.slice(POSTINGS_PER_COMMAND), ...postings.filter((posting) => !known(posting))])];
    } while (due.length > 0);
    return { now, readings: postings.flatMap((posting) => known(posting) ?? []) };
  }

  /** Gives Redis's clock. */
  private async send(
    replica: string,
    noteTtlMs: number,
    batch: Posting[],
    heard: Map<Posting, Reading>,
  ): Promise<number> {
    // A name comes last, where nothing in it can change the hash tag or pass for another key.
    const start = `${this.prefix}:{circuits}:v1:`;
    const keys = batch.flatMap(({ dependency }) => ['state', 'notes'].map((part) => `${start}${part}:${dependency}`));
    keys.push(...this.reports.watchKeys);
    const args = [replica, noteTtlMs, this.cursor, JSON.stringify(batch.map(({ dependency, ...posting }) => posting))];
    const { now, result } = await this.connection.run<ExchangeReply>(EXCHANGE, [`${start}changes`, ...keys], args);
    const [readings, cursor, isWatched, changed] = result;
    if (Number(isWatched) === 1) this.reports.onWatched();

    this.cursor = cursor;
    if (!changed) this.states.clear();
    // The client's own prefix comes before ours.
    for (const key of changed ?? []) this.states.delete(key.slice(key.indexOf(start) + `${start}state:`.length));
    batch.forEach((posting, index) => {
      const [state = '', ...notes] = readings[index] ?? [];
      this.states.set(posting.dependency, state);
      heard.set(posting, { state, notes });
    });
    return now;
  }
}
