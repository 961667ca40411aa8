import type { UserValue } from '../support/shapes.js';
import type { Timers } from '../support/timers.js';
import type { Runtime } from './runtime.js';
import type { StageTraits } from './stage.js';
import type { Timing } from './timing.js';

/** What a method's policies together say about it. */
export interface Traits extends StageTraits {
  /** Running it twice does no harm. */
  readonly idempotent?: boolean;
  /** It begins and ends a transaction of its own. */
  readonly transaction?: boolean;
  /** It has an idempotency key. */
  readonly keyed?: boolean;
  /** From its arguments to that key, unless the key is generated. */
  readonly keyOf?: (...args: UserValue[]) => unknown;
}

/** What is known of a protected method. It outlasts its calls, so it holds no function that one `execute` was given. */
export interface Method {
  readonly runtime: Runtime;
  readonly dependency: string;
  /** The method's own name, which goes into idempotency keys. */
  readonly name: string;
  /** Tells it from the dependency's other methods, whatever they are called. */
  readonly id: unknown;
  /** `Class.method`, for people. */
  readonly label: string;
  readonly traits: Traits;
  /** Its dependency's rules, which only classify/ and effects/ read, and what has been seen of it, which only effects/ does. */
  readonly rules: object;
  readonly history: object;
  readonly timing: Timing;
  /** Those of a shadow do not keep the process alive. */
  readonly timers: Timers;
  /** False in `observe` and `off`, where its calls must go as they would with no decorators. */
  readonly isEnforced: boolean;
  /** Its calls only follow real ones, to say what the policies would do. They must leave the results alone. */
  readonly isShadow: boolean;
  /** Logs a warning about the method, the first time that it has this `topic`. */
  warnOnce(topic: string, message: string): void;
}
