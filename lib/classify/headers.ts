import { isShape } from '../support/shapes.js';

export const TIMEOUT_HEADER = 'x-request-timeout-ms';
export const ATTEMPT_HEADER = 'x-request-attempt';
export const PRIORITY_HEADER = 'x-request-priority';
export const KEY_HEADER = 'idempotency-key';
export const SHOULD_RETRY_HEADER = 'x-should-retry';
export const EXPIRED_HEADER = 'x-deadline-expired';
/** Sent beside `x-deadline-expired` when the deadline was the service's own, and not its caller's. */
export const DEADLINE_OWNER_HEADER = 'x-deadline-owner';
/** One replica is leaving, which says nothing of the others. */
export const SHUTTING_DOWN_HEADER = 'x-shutting-down';
/** The request was shed, here or further on. One of a higher priority may well be served. */
export const OVERLOADED_HEADER = 'x-overloaded';
export const REPLAY_HEADER = 'idempotent-replayed';
export const GRPC_ATTEMPTS_HEADER = 'grpc-previous-rpc-attempts';
export const GRPC_PUSHBACK_HEADER = 'grpc-retry-pushback-ms';

/** A day. A longer timeout is neither sent nor believed. */
export const MAX_TIMEOUT_MS = 86_400_000;

/**
 * Reads a header, by its lower-case name, from `Headers`, axios headers, gRPC metadata or a plain object.
 * Repeats are joined with commas, as Node does, which no parser here accepts.
 */
export function readHeader(headers: unknown, name: string): string | undefined {
  if (!isShape(headers)) return undefined;
  const value: unknown =
    typeof headers.get === 'function'
      ? headers.get(name)
      : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
  const text = Array.isArray(value) ? value.join(', ') : value;
  return typeof text === 'string' || typeof text === 'number' ? String(text).trim() || undefined : undefined;
}

export function readFlagHeader(headers: unknown, name: string): boolean | undefined {
  const text = readHeader(headers, name)?.toLowerCase();
  return text === 'true' || text === 'false' ? text === 'true' : undefined;
}

/** Plain decimal digits only: `Number` would also take `1e3`, `0x10` and `-1`. */
export function parseDecimal(text: string | undefined): number | undefined {
  return text !== undefined && /^\d{1,15}(\.\d{1,20})?$/.test(text) ? Number(text) : undefined;
}

/** Whether a response says that the time its caller gave ran out. */
export function saysOutOfTime(headers: unknown): boolean {
  return readFlagHeader(headers, EXPIRED_HEADER) === true && readHeader(headers, DEADLINE_OWNER_HEADER) === undefined;
}
