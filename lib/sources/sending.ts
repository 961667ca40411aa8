import {
  beginEffect,
  type Effect,
  type EffectSpec,
  type Ending,
  refusalOfWrite,
  type Sender,
  type Transaction,
} from '../effects/index.js';

const MAX_TARGET_LENGTH = 64;

/** Tells from a write's outcome that none of it was carried out. */
export interface Refusals {
  inReply?(reply: unknown): boolean;
  inError(error: unknown): boolean;
}

export interface Sending {
  readonly sender: Sender;
  readonly write: EffectSpec;
  readonly refusals: Refusals;
  readonly transaction?: Transaction | undefined;
}

const WITHDRAWN: Refusals = { inReply: () => true, inError: () => true };

/** A write on a collection, an exchange, a queue or a topic, or else on the store as a whole. */
export function writeOn(store: string, action: string, name?: unknown): EffectSpec {
  return { write: true, action, target: typeof name === 'string' && name ? name.slice(0, MAX_TARGET_LENGTH) : store };
}

export function endingOfReply(refusals: Refusals, reply: unknown): Ending {
  return refusals.inReply?.(reply) ? 'undone' : 'done';
}

export function endingOfError(refusals: Refusals, error: unknown): Ending {
  return refusals.inError(error) ? 'undone' : 'in-doubt';
}

/** Sends a write and reports how it ends, or fails it unsent if its sender may no longer write. */
export function sendWrite(sending: Sending, send: () => Promise<unknown>): Promise<unknown> {
  const { sender, write, refusals, transaction } = sending;
  const refusal = transaction?.refusal ?? refusalOfWrite(sender, write);
  if (refusal) return Promise.reject(refusal);
  return follow(transaction?.begin(sender, write) ?? beginEffect(sender, write), refusals, send);
}

/** The same for a client that hands a message to its socket at once, or throws. */
export function sendWriteNow<Result>(sender: Sender, write: EffectSpec, send: () => Result): Result {
  const refusal = refusalOfWrite(sender, write);
  if (refusal) throw refusal;
  const result = send();
  beginEffect(sender, write).end('done');
  return result;
}

/** Begins a write whose client reports its end by callback, or throws if its sender may no longer write. */
export function beginWrite(sender: Sender, write: EffectSpec): Effect {
  const refusal = refusalOfWrite(sender, write);
  if (refusal) throw refusal;
  return beginEffect(sender, write);
}

/** Tells of a write that waits in its client for a server. What the client then sends reports by itself. */
export function holdWrite(sender: Sender, write: EffectSpec, work: () => Promise<unknown>): Promise<unknown> {
  return follow(beginEffect(sender, { ...write, isTentative: true }), WITHDRAWN, work);
}

/** Gives a new promise, so that a failure which nobody handles is still an unhandled rejection. */
export function follow(effect: Effect, refusals: Refusals, send: () => Promise<unknown>): Promise<unknown> {
  return send().then(
    (reply) => {
      effect.end(endingOfReply(refusals, reply));
      return reply;
    },
    (error: unknown) => {
      effect.end(endingOfError(refusals, error));
      throw error;
    },
  );
}
