import type { Sender } from '../../effects/index.js';
import { isReplyRoute } from '../callee.js';
import { wordsOf } from '../word-set.js';
import { CONNECTION, textOf } from './commands.js';

const UPKEEP = wordsOf(`${CONNECTION} XACK`);
const POLLING = wordsOf('BLMOVE BLMPOP BLPOP BRPOP BRPOPLPUSH BZMPOP BZPOPMAX BZPOPMIN XAUTOCLAIM XREAD XREADGROUP');

/** Whether a command is no call of the user's. Its own arguments begin at `args[first]`. */
export function isHousekeeping(name: unknown, args: readonly unknown[], first: number, sender?: Sender): boolean {
  const verb = textOf(name).toUpperCase();
  if (UPKEEP.has(verb)) return true;
  if (verb === 'PUBLISH') return isReplyRoute(args[first]);
  // A BullMQ queue that has connected.
  if (verb === 'HMSET' || verb === 'HSET') return args[first + 1] === 'opts.maxLenEvents';
  // A consumer's loop has no sender. A handler that waits like this is making a call.
  if (sender) return false;
  return POLLING.has(verb) || (verb.startsWith('EVAL') && isWorkersScript(args, first));
}

/** The scripts with which a BullMQ worker takes, keeps and ends its jobs all have the key of its stalled ones. */
function isWorkersScript(args: readonly unknown[], first: number): boolean {
  const keys = args.slice(first + 2, first + 2 + Number(args[first + 1]));
  return keys.some((key) => typeof key === 'string' && key.endsWith(':stalled'));
}
