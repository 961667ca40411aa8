import type { Found, Hold, RecordStore } from '../store/record-store.js';
import type { Connection } from './connection.js';
import { script } from './script.js';

// Later releases read these fields: a record outlives a deploy.
const RECORDS = script(`
local operation, owner, ttlMs, record, lockMs = unpack(args)
local held = redis.call('HMGET', KEYS[1], 'owner', 'record', 'lockedUntil')
if held[1] and held[1] ~= owner then
  return { held[2], tonumber(held[3]) > now and 'locked' or 'unlocked' }
elseif operation == 'release' then
  redis.call('DEL', KEYS[1])
else
  redis.call('HSET', KEYS[1], 'owner', owner, 'record', record, 'lockedUntil', now + lockMs)
  redis.call('PEXPIRE', KEYS[1], ttlMs)
end`);

/** One hash per key, so that records spread over a cluster. */
export class RedisRecords implements RecordStore {
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
  ) {}

  async claim(hold: Hold, record: string, lockMs: number): Promise<Found | undefined> {
    const [found, lock] = await this.run('write', hold, record, Math.ceil(lockMs));
    return found === undefined ? undefined : { record: found, locked: lock === 'locked' };
  }

  async write(hold: Hold, record: string, lockMs: number): Promise<void> {
    await this.claim(hold, record, lockMs);
  }

  async release(hold: Hold): Promise<void> {
    await this.run('release', hold);
  }

  private async run(operation: 'write' | 'release', hold: Hold, ...rest: (string | number)[]): Promise<string[]> {
    const args = [operation, hold.owner, Math.ceil(hold.ttlMs), ...rest];
    return (await this.connection.run<string[]>(RECORDS, [`${this.prefix}:idempotency:${hold.key}`], args)).result;
  }
}
