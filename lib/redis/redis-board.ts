import type { CircuitBoard, Posting, Reading } from '../store/circuit-board.js';
import type { Connection } from './connection.js';
import { script } from './script.js';

/** A state that expires under a running fleet is put back. One that no replica is left to use goes. */
const STATE_TTL_MS = 86_400_000;

const EXCHANGE = script(`
local replica, noteTtlMs, readings = args[1], args[2], {}
for index, posting in ipairs(cjson.decode(args[3])) do
  local stateKey, notesKey, change = KEYS[index * 2 - 1], KEYS[index * 2], posting.change
  local state = redis.call('GET', stateKey) or ''
  if change and change.from == state then
    state = change.to
    redis.call('SET', stateKey, state)
    if not change.lasting then redis.call('PEXPIRE', stateKey, ${STATE_TTL_MS}) end
  end

  local isNewcomer = false
  if posting.note then
    isNewcomer = redis.call('HSET', notesKey, replica, string.format('%.0f %s', now + noteTtlMs, posting.note)) == 1
    redis.call('PEXPIRE', notesKey, noteTtlMs)
  end

  local reading = { state }
  -- A newcomer clears away the notes of the replicas that it replaces.
  if posting.readsNotes or isNewcomer then
    local notes = redis.call('HGETALL', notesKey)
    for at = 1, #notes, 2 do
      local expiresAt, note = string.match(notes[at + 1], '^(%d+) (.*)$')
      if tonumber(expiresAt) <= now then redis.call('HDEL', notesKey, notes[at])
      elseif posting.readsNotes then table.insert(reading, note) end
    end
  end
  readings[index] = reading
end
return readings`);

/** All its keys have one hash tag, so that one command serves many dependencies, on a cluster too. */
export class RedisBoard implements CircuitBoard {
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
  ) {}

  async exchange(
    replica: string,
    noteTtlMs: number,
    postings: Posting[],
  ): Promise<{ now: number; readings: Reading[] }> {
    // A name comes last, where nothing in it can change the hash tag or pass for another key.
    const keys = postings.flatMap(({ dependency }) =>
      ['state', 'notes'].map((part) => `${this.prefix}:{circuits}:v1:${part}:${dependency}`),
    );
    const unnamed = postings.map(({ dependency, ...posting }) => posting);
    const args = [replica, noteTtlMs, JSON.stringify(unnamed)];
    const { now, result } = await this.connection.run<[string, ...string[]][]>(EXCHANGE, keys, args);
    return { now, readings: result.map(([state, ...notes]) => ({ state, notes })) };
  }
}
