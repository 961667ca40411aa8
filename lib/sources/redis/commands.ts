import { currentSender, type EffectSpec, rootOf, type Sender } from '../../effects/index.js';
import { MAX_REMEMBERED } from '../../support/bounded.js';
import { dig } from '../../support/shapes.js';
import { writeOn } from '../sending.js';
import { wordsOf } from '../word-set.js';

export const CONNECTION = `ASKING AUTH CLIENT CLUSTER COMMAND CONFIG DISCARD ECHO EXEC HELLO INFO MONITOR MULTI PING PSUBSCRIBE
  PUBSUB PUNSUBSCRIBE QUIT READONLY READWRITE RESET ROLE SCRIPT SELECT SENTINEL SSUBSCRIBE SUBSCRIBE SUNSUBSCRIBE TIME
  UNSUBSCRIBE UNWATCH WAIT WAITAOF WATCH`;

const READS = `BITCOUNT BITFIELD_RO BITPOS DBSIZE DUMP EVAL_RO EVALSHA_RO EXISTS EXPIRETIME FCALL_RO GEODIST GEOHASH GEOPOS
  GEORADIUS_RO GEORADIUSBYMEMBER_RO GEOSEARCH GET GETBIT GETRANGE HEXISTS HEXPIRETIME HGET HGETALL HKEYS HLEN HMGET
  HPEXPIRETIME HPTTL HRANDFIELD HSCAN HSTRLEN HTTL HVALS KEYS LASTSAVE LCS LINDEX LLEN LPOS LRANGE MEMORY MGET OBJECT
  PEXPIRETIME PFCOUNT PTTL RANDOMKEY SCAN SCARD SDIFF SINTER SINTERCARD SISMEMBER SMEMBERS SMISMEMBER SORT_RO
  SRANDMEMBER SSCAN STRLEN SUBSTR SUNION TOUCH TTL TYPE XINFO XLEN XPENDING XRANGE XREAD XREVRANGE ZCARD ZCOUNT ZDIFF
  ZINTER ZINTERCARD ZLEXCOUNT ZMSCORE ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYLEX
  ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE ZUNION BF.EXISTS BF.MEXISTS CF.EXISTS FT.AGGREGATE FT.INFO FT.SEARCH
  JSON.ARRLEN JSON.GET JSON.MGET JSON.OBJKEYS JSON.TYPE TS.GET TS.MGET TS.MRANGE TS.RANGE TS.REVRANGE VSIM`;

/** These leave the same and answer the same a second time. DEL, HSET and SADD do not: code goes by their reply, as for a one-time token. */
const REPEATABLE = 'EXPIRE EXPIREAT HEXPIRE HPEXPIRE PERSIST PEXPIRE PEXPIREAT XACK';

const HARMLESS = wordsOf(`${CONNECTION} ${REPEATABLE}`);
const READING = wordsOf(`${READS} GETEX`);
/** Repeatable too, unless the value may have been worked out from the one that it replaces. */
const OVERWRITING = wordsOf('HMSET JSON.SET LSET MSET PSETEX SET SETEX SETRANGE');
const WITH_MANY_KEYS = wordsOf('EXISTS MGET JSON.MGET MSET');

const keysRead = new WeakMap<Sender, Set<string>>();

/** Commands that are harmless without certain options, and the first argument that may be an option. */
const HARMFUL_OPTIONS = new Map<string, [options: RegExp, from: number]>([
  ['SET', [/^(NX|GET|IF\w+)$/i, 2]],
  ['JSON.SET', [/^NX$/i, 3]],
  ['SORT', [/^STORE$/i, 1]],
]);

const MAX_WORD_LENGTH = 40;
const COMMAND_NAME = /^[A-Z][A-Z._]{0,31}$/;
const SCRIPTS = new Set(['EVAL', 'EVALSHA', 'FCALL']);

// Listed one by one, since a proxy also answers with an error when it has lost the server's reply.
const NOT_RUN = /^(BUSY|CROSSSLOT|EXECABORT|LOADING|MASTERDOWN|MISCONF|NOAUTH|NOREPLICAS|NOSCRIPT|OOM|READONLY) /;
const REJECTED = /^(NOPERM|WRONGTYPE|ERR (syntax error|unknown command|wrong number|(hash )?value is not|no such key))/;

/** The write that a command of the current sender makes, if any. An unknown command is one. Its own arguments begin at `args[first]`. */
export function writeOfCommand(name: unknown, args: readonly unknown[], first: number): EffectSpec | undefined {
  const verb = textOf(name).toUpperCase();
  if (HARMLESS.has(verb)) return undefined;
  const keys = (): string[] => args.slice(first, WITH_MANY_KEYS.has(verb) ? undefined : first + 1).map(keyOf);
  if (READING.has(verb)) return noteRead(keys());
  const [options, from = 0] = HARMFUL_OPTIONS.get(verb) ?? [];
  const hasHarmfulOption = options && args.some((arg, index) => index >= first + from && options.test(textOf(arg)));
  if (!hasHarmfulOption && (OVERWRITING.has(verb) ? !wasRead(keys()) : options)) return undefined;
  // Keys often hold a user's data.
  return { ...writeOn('Redis', COMMAND_NAME.test(verb) ? verb : 'command'), subject: keyOf(args[first]) };
}

/** Keys that begin alike are taken for one, which is the safe mistake. */
const keyOf = (key: unknown): string =>
  (Buffer.isBuffer(key) ? key.toString('utf8', 0, 800) : String(key)).slice(0, 200);

function noteRead(keys: string[]): undefined {
  const root = rootOf(currentSender() as Sender);
  const read = keysRead.get(root) ?? new Set();
  keysRead.set(root, read);
  for (const key of keys) if (read.size < MAX_REMEMBERED) read.add(key);
}

/** Past the limit, any key may have been. */
function wasRead(keys: string[]): boolean {
  const read = keysRead.get(rootOf(currentSender() as Sender));
  return read !== undefined && (read.size >= MAX_REMEMBERED || keys.some((key) => read.has(key)));
}

/** Whether Redis answered that it did none of a write. A script keeps what it wrote before one of its commands failed. */
export function isRefusedByRedis(error: unknown, { action }: EffectSpec): boolean {
  const message = textOf(dig(error, 'message'));
  return NOT_RUN.test(message) || (!SCRIPTS.has(action) && REJECTED.test(message));
}

export function textOf(value: unknown): string {
  if (typeof value === 'string') return value;
  return Buffer.isBuffer(value) ? value.toString('latin1', 0, MAX_WORD_LENGTH) : '';
}
