import { DEFAULT_LIMITS } from '../store/room.js';
import { KEY_BYTES } from './ledger.lua.js';

/** The parts of `maxmemory` that keys and answers may take, and the part past which Redis counts as full. */
const MEMORY = { keys: 0.5, answers: 0.25, full: 0.9 };
const BYTES_WITHOUT_MAXMEMORY = 512 * 2 ** 20;

/** A replica that has left may be the new primary. This is long enough for Sentinel or a cluster to say so. */
export const MISSING_REPLICA_MS = 5000;
/** Replicas report each second. One that is this late is not waited for, as long as another is on time. */
const LATE_SECONDS = 3;
/** A replica that is at offset 0 when its primary is past this one is still loading its first copy. */
const LOADING_OFFSET = 1_000_000;
const REPLICAS_TTL_MS = 86_400_000;

/** Reads the limits and the replicas of the server that runs the script. */
export const SERVER = `
-- An ACL or a host may forbid INFO.
local function infoOn(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

-- Also gives the bytes that the server has left.
local function limitsOf(given, shards, memory)
  local max = tonumber(string.match(memory, 'maxmemory:(%d+)')) or 0
  local records = given.maxRecords or (max > 0 and max * ${MEMORY.keys} / ${KEY_BYTES} or ${DEFAULT_LIMITS.maxRecords})
  local bytes = given.maxBytes or (max > 0 and max * ${MEMORY.answers} or ${BYTES_WITHOUT_MAXMEMORY})
  records, bytes = records / shards, bytes / shards
  local free = math.huge
  -- Other data may leave less. A server that evicts is always full, so there it tells nothing.
  if max > 0 and string.find(memory, 'maxmemory_policy:noeviction') then
    local used = tonumber(string.match(memory, 'used_memory:(%d+)'))
    local spare = max * ${MEMORY.full} - used + countOf('bytes')
    free = max - used
    records = math.min(records, redis.call('ZCARD', expiries) + spare / ${KEY_BYTES})
    bytes = math.min(bytes, spare)
  end
  return {
    maxRecords = math.max(0, math.ceil(records)),
    maxBytes = math.max(0, math.ceil(bytes)),
    callerShare = given.callerShare,
  }, free
end

local function countReplicas(info)
  local online, onTime = 0, 0
  local isLarge = tonumber(string.match(info, 'master_repl_offset:(%d+)')) > ${LOADING_OFFSET}
  -- Redis takes the lag from two clocks, so it is -1 for a moment in each second.
  for offset, lag in string.gmatch(info, 'state=online,offset=(%d+),lag=(%-?%d+)') do
    if offset ~= '0' or not isLarge then
      online = online + 1
      if tonumber(lag) < ${LATE_SECONDS} then onTime = onTime + 1 end
    end
  end
  return math.max(onTime, math.min(online, 1))
end

-- Any replica may be the one that is promoted, so all are needed, and for a while so is one that has left.
local function replicasOf(info)
  local primary = string.match(info, 'master_replid:(%x+)')
  if not primary or not string.find(info, 'repl_backlog_active:1') then return nil end
  local present = countReplicas(info)
  local known = redis.call('HMGET', replicas, 'primary', 'count', 'missingSince')
  local needed, missingSince = present, ''
  if known[1] == primary and tonumber(known[2]) > present then
    local since = tonumber(known[3]) or now
    if now - since < ${MISSING_REPLICA_MS} then needed, missingSince = tonumber(known[2]), since end
  end
  -- A full server refuses this, and must still answer repeats.
  redis.pcall('HSET', replicas, 'primary', primary, 'count', needed, 'missingSince', missingSince)
  redis.call('PEXPIRE', replicas, ${REPLICAS_TTL_MS})
  return { primary = primary, needed = needed, isMissing = needed > present, marker = shard .. 'marker' }
end`;
