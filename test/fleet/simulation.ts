import { boot } from '../support/app.js';
import { logs } from '../support/logs.js';
import { advance, times } from '../support/time.js';

/** The board's contract in memory, so that minutes of a fleet's life can run on a fake clock. */
export class Board {
  readonly states = new Map<string, string>();
  private readonly notes = new Map<string, Map<string, { text: string; expiresAt: number }>>();

  exchange(replica: string, noteTtlMs: number, postings: any[]) {
    // Far from the replicas' own clocks.
    const now = Math.floor(performance.now()) + 1e12;
    const readings = postings.map(({ dependency, note, readsNotes, change }) => {
      if (change?.from === (this.states.get(dependency) ?? '')) this.states.set(dependency, change.to);
      const notes = this.notes.get(dependency) ?? new Map();
      this.notes.set(dependency, notes);
      if (note) notes.set(replica, { text: note, expiresAt: now + noteTtlMs });
      const live = [...notes.values()].filter(({ expiresAt }) => readsNotes && expiresAt > now);
      return { state: this.states.get(dependency) ?? '', notes: live.map(({ text }) => text) };
    });
    return { now, readings };
  }
}

export type Behaviour = 'up' | 'down' | 'hangs';

/** Numbers that make each step of a test exact. */
const FIXED = { breaker: { minCalls: 10, openMs: 5000 } };

export async function joinFleet(board: Board, options: object = {}) {
  const link = { cutOff: false, exchanges: 0 };
  const circuits = {
    async exchange(...args: Parameters<Board['exchange']>) {
      link.exchanges++;
      if (link.cutOff) throw new Error('cut off');
      return board.exchange(...args);
    },
  };
  const store: any = { kind: 'redis', records: { claim() {} }, circuits };
  const { app, registry } = await boot({}, { store, dependencies: { bank: { ...FIXED, ...options } } });
  // The boot names the options that only `execute` takes up.
  logs.length = 0;
  const replica = {
    app,
    registry,
    link,
    breaker: registry.get('bank').breaker,
    /** How the dependency looks from this replica. */
    sees: 'down' as Behaviour,
    /** Calls that reached the dependency. */
    reached: 0,
    async call(count = 1, key?: string) {
      const work = async () => {
        replica.reached++;
        if (replica.sees === 'hangs') await new Promise(() => undefined);
        if (replica.sees === 'down') throw new Error('down');
      };
      const policies = key === undefined ? { breaker: {} } : { breaker: {}, partitionBy: () => key };
      for (let n = 0; n < count; n++) {
        const call = registry.execute('bank', work, policies).catch(() => undefined);
        if (replica.sees !== 'hangs') await call;
      }
    },
    /** Calls at a steady pace. Gives the function that stops. */
    callEvery(ms: number) {
      const timer = setInterval(() => void replica.call(), ms);
      return () => clearInterval(timer);
    },
  };
  return replica;
}

/** Call it on a fake clock. The replicas sync at different moments. */
export async function simulate(size: number, options?: object) {
  const board = new Board();
  const replicas: Awaited<ReturnType<typeof joinFleet>>[] = [];
  for (const gapMs of times(size, (n) => 37 + n)) {
    replicas.push(await joinFleet(board, options));
    await advance(gapMs);
  }
  return {
    board,
    replicas,
    states: () => replicas.map(({ breaker }) => breaker.state),
    reached: () => replicas.map(({ reached }) => reached),
    /** Opens the fleet's circuit, for 5 s from a moment in the last second. */
    async trip() {
      for (const replica of replicas) await replica.call(5);
      await advance(1000);
      for (const replica of replicas) replica.reached = 0;
    },
  };
}
