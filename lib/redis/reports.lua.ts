import { MAX_REPORTS } from '../store/report-board.js';
import { script } from './script.js';

/** Longer than a replica rests, so that each hears of it. */
const QUESTION_TTL_MS = 10_000;
const MAX_QUESTIONS = 8;
/** A replica that has died or frozen is listed as silent for this long. */
const REPORT_TTL_MS = 30_000;

/** The keys of both scripts: questions by when they expire, replicas by when they posted, and a hash of reports. */
const TIDY = `
local questions, replicas, reports, replica = KEYS[1], KEYS[2], KEYS[3], args[1]
local function withdraw(id)
  redis.call('ZREM', replicas, id)
  redis.call('HDEL', reports, id)
end
for _, id in ipairs(redis.call('ZRANGEBYSCORE', replicas, '-inf', now - ${REPORT_TTL_MS})) do withdraw(id) end
redis.call('ZREMRANGEBYSCORE', questions, '-inf', now)`;

export type AskReply = [replica: string, ageMs: number | string, text: string][];

export const ASK = script(`${TIDY}
redis.call('ZADD', questions, now + ${QUESTION_TTL_MS}, args[2])
redis.call('ZREMRANGEBYRANK', questions, 0, ${-MAX_QUESTIONS - 1})
redis.call('PEXPIRE', questions, ${QUESTION_TTL_MS})

local posted, found = redis.call('ZRANGE', replicas, 0, -1, 'WITHSCORES'), {}
for at = 1, #posted, 2 do
  local text = posted[at] ~= replica and redis.call('HGET', reports, posted[at])
  if text then table.insert(found, { posted[at], now - posted[at + 1], text }) end
end
return found`);

export const POST = script(`${TIDY}
local asked = redis.call('ZRANGE', questions, 0, -1)
if #asked == 0 or args[2] == '' then
  withdraw(replica)
elseif redis.call('ZSCORE', replicas, replica) or redis.call('ZCARD', replicas) < ${MAX_REPORTS} then
  redis.call('ZADD', replicas, now, replica)
  redis.call('HSET', reports, replica, args[2])
  redis.call('PEXPIRE', replicas, ${REPORT_TTL_MS})
  redis.call('PEXPIRE', reports, ${REPORT_TTL_MS})
end
return asked`);
