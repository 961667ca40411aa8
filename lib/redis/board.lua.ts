import { script } from './script.js';

/** A state that expires under a running fleet is put back. One that no replica is left to use goes. */
const STATE_TTL_MS = 86_400_000;
/** A replica that has missed this many changes reads every state again. */
const CHANGES_KEPT = 200;

export type ExchangeReply = [
  readings: [state: string, ...notes: string[]][],
  /** The id of the last change. */
  cursor: string,
  /** 1 if someone is looking at the dashboard. */
  isWatched: number | string,
  /** The state keys that changed after the cursor that was given. Absent if that is too old to tell. */
  changed?: string[],
];

/** Its keys are the stream of changes, then the state and the notes of each posting, and last any of the dashboard's questions. */
export const EXCHANGE = script(`
local replica, noteTtlMs, cursor, postings = args[1], args[2], args[3], cjson.decode(args[4])
local changes, stateKeys, readings = KEYS[1], {}, {}
for index = 1, #postings do stateKeys[index] = KEYS[index * 2] end
local states = #postings > 0 and redis.call('MGET', unpack(stateKeys))

for index, posting in ipairs(postings) do
  local stateKey, notesKey, change = stateKeys[index], KEYS[index * 2 + 1], posting.change
  local state = states[index] or ''
  if change and change.from == state then
    state = change.to
    redis.call('SET', stateKey, state)
    if not change.lasting then redis.call('PEXPIRE', stateKey, ${STATE_TTL_MS}) end
    redis.call('XADD', changes, 'MAXLEN', ${CHANGES_KEPT}, '*', 'state', stateKey)
    redis.call('PEXPIRE', changes, ${STATE_TTL_MS})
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

local entries, changed = redis.call('XRANGE', changes, cursor, '+'), {}
for _, entry in ipairs(entries) do
  if entry[1] ~= cursor then table.insert(changed, entry[2][2]) end
end
-- The stream has been trimmed or lost if it no longer has the last change that the replica saw.
local isWhole = cursor == '0' and #entries < ${CHANGES_KEPT} or #changed < #entries
local questions = KEYS[#postings * 2 + 2]
local isWatched = questions and redis.call('EXISTS', questions) or 0
return { readings, #entries > 0 and entries[#entries][1] or '0', isWatched, isWhole and changed or nil }`);
