import { createHash } from 'node:crypto';

export interface Script {
  readonly lua: string;
  readonly sha: string;
}

/**
 * A Lua script whose body has `now`, Redis's clock in milliseconds, and `args`. Its first argument is the time
 * at which its sender stops waiting: one that a stalled server or a reconnecting client runs later does nothing.
 * The reply is `[now]` if it was too late, else `[now, result]`.
 */
export function script(body: string): Script {
  const lua = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if now > tonumber(ARGV[1]) then return { now } end
local function run(args)
${body}
end
return { now, run({ unpack(ARGV, 2) }) or {} }`;
  return { lua, sha: createHash('sha1').update(lua).digest('hex') };
}
