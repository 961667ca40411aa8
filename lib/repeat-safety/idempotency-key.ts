import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { isAttempt } from '../core/attempt.js';
import type { Call } from '../core/call.js';
import type { Scope } from '../core/scope.js';
import { NameTally } from '../support/name-tally.js';
import { BreakwaterConfigError } from '../support/options.js';
import { sha256 } from '../support/sha256.js';
import { setBounded } from './bounded.js';
import { knownLedger, ledgerOf, ownerOf } from './ledger.js';
import { type KeyUse, Write } from './writes.js';

/** The different paths and nested methods that one attempt or context can number, in 16 MiB. */
const MAX_NUMBERED = 800_000;

/** Checks what a key function returned. One shared key would replay one customer's receipt to another. */
export function toKey(value: unknown, place: string): string {
  if (typeof value === 'string' && value.trim() !== '') return value;
  if (typeof value === 'bigint' || Number.isFinite(value)) return String(value);
  throw new TypeError(
    `${place}: the idempotency key is ${inspect(value, { depth: 0 })}. Give a string or number that identifies the operation.`,
  );
}

/** Runs the method's key function, if it has one. */
export function readOwnKey(call: Call): void {
  const { keyOf: read } = call.chain;
  if (read) ledgerOf(call).ownKey ??= toKey(read.apply(call.instance, call.args), call.method.label);
}

/** The key in force in a scope: that of the nearest call or context that has one. */
function keyOf(scope: Scope): string | undefined {
  const owner = scope.closest(hasKey);
  return isAttempt(owner) ? baseKeyOf(owner.call) : owner && ownKeyOf(owner);
}

/** The same, for a body that will send it by some means of its own. */
export function readKey(scope: Scope): string | undefined {
  const key = keyOf(scope);
  if (key === undefined) return undefined;
  noteKeyRead(scope);
  ledgerOf(ownerOf(scope)).keyRoute = true;
  return key;
}

export function noteKeyRead(scope: Scope): void {
  const owner = scope.closest(hasKey) as Scope;
  for (const holder of [...scope.nearby().filter(({ depth }) => depth > owner.depth), owner].filter(isHolder)) {
    ledgerOf(holder).keyRead = true;
  }
}

/** Says that a retry is sure to send this key again, so that the wire knows it. */
export function trustKey(scope: Scope, key: string, use: KeyUse): void {
  setBounded((ledgerOf(scope).stableKeys ??= new Map<string, KeyUse>()), key, use);
}

/** Whether a write that no adapter sent, with this `Idempotency-Key` if it has one, would have the same key if repeated. */
export function keyUseOf(scope: Scope, route: string, header: string | undefined): KeyUse {
  const ledger = knownLedger(scope);
  if (header === undefined) return takeReadKey(scope, route) ? 'own' : 'none';
  const stable = ledger?.stableKeys?.get(header);
  if (stable === 'own') takeReadKey(scope, route);
  if (stable) return stable;
  const owner = scope.closest(hasKey);
  const keyed = knownLedger(isAttempt(owner) ? owner.call : owner);
  const key = keyed?.ownKey ?? keyed?.seed;
  if (key === undefined || !containsKey(header, key)) return 'none';
  takeReadKey(scope, route);
  return 'own';
}

/** A key that the body read may travel in the payload. So its next write counts as keyed, until that succeeds. */
function takeReadKey(scope: Scope, route: string): boolean {
  const ledger = knownLedger(ownerOf(scope));
  if (ledger?.keyRoute === true) ledger.keyRoute = route;
  return ledger?.keyRoute === route;
}

const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/gi;

/** An SDK's random key must not pass because a short key, such as 7, happens to be in it. */
function containsKey(header: string, key: string): boolean {
  const text = header.replace(UUID, (uuid) => (key.includes(uuid) ? uuid : '\n'));
  const [before = '', after] = text.split(key);
  return !text.includes('\n') && after !== undefined && !/[a-z0-9]$/i.test(before) && !/^[a-z0-9]/i.test(after);
}

/**
 * The `Idempotency-Key` for one request. Receivers store it, so a retry that spans a deploy must
 * derive the same value: this must not change between releases.
 */
export function keyForRequest(scope: Scope, verb: string, path: string): string | undefined {
  const key = keyOf(scope);
  const holder = key === undefined ? undefined : keyHolderOf(scope);
  if (!holder) return undefined;
  const occurrence = nextOccurrence(holder, `${verb} ${path}`);
  if (!isAttempt(holder)) return digest(key, '', '', verb, path, occurrence);
  const { dependency, name } = holder.call.method;
  return digest(baseKeyOf(holder.call), dependency, name, verb, path, occurrence);
}

export function keyHolderOf(scope: Scope): Scope | undefined {
  return scope.closest(isHolder);
}

/** A scope in which keyed requests and nested calls are numbered, from 1 again on each repeat. */
function isHolder(scope: Scope): boolean {
  return isAttempt(scope) || hasKey(scope);
}

function hasKey(scope: Scope): boolean {
  if (isAttempt(scope)) return scope.call.method.traits.keyed === true;
  return scope.kind === 'context' && ownKeyOf(scope) !== undefined;
}

function ownKeyOf(scope: Scope): string | undefined {
  return knownLedger(scope)?.ownKey;
}

function nextOccurrence(holder: Scope, name: string): number {
  const occurrences = (ledgerOf(holder).occurrences ??= new NameTally());
  if (occurrences.size < MAX_NUMBERED) return occurrences.add(name);
  throw new BreakwaterConfigError(
    isAttempt(holder) ? holder.call.method.label : 'withCallContext',
    `one idempotency key has served ${MAX_NUMBERED} different paths, so this request was not sent. Give each item or batch a key of its own.`,
  );
}

function baseKeyOf(call: Call): string {
  return ownKeyOf(call) ?? seedOf(call);
}

/** A nested call's seed follows from its place in the outer call, so that it is the same on each outer attempt. */
function seedOf(innermost: Call): string {
  const unseeded: [Call, Scope | undefined][] = [];
  for (let call: Call | undefined = innermost; call && knownLedger(call)?.seed === undefined;) {
    const outer: Scope | undefined = ownKeyOf(call) === undefined ? keyHolderOf(call) : undefined;
    unseeded.push([call, outer]);
    call = isAttempt(outer) ? outer.call : undefined;
  }
  for (const [call, outer] of unseeded.reverse()) ledgerOf(call).seed = deriveSeed(call, outer);
  return ledgerOf(innermost).seed as string;
}

function deriveSeed(call: Call, outer: Scope | undefined): string {
  const { dependency, name } = call.method;
  const ownKey = ownKeyOf(call);
  if (ownKey !== undefined) return digest(ownKey, dependency, name);
  if (!outer) return randomUUID();
  const occurrence = nextOccurrence(outer, JSON.stringify([dependency, name]));
  // A repeat might make several calls of one method in another order, or skip one, and so swap their keys.
  if (occurrence > 1) new Write(outer, 'none');
  return digest(isAttempt(outer) ? ledgerOf(outer.call).seed : ownKeyOf(outer), dependency, name, occurrence);
}

function digest(...parts: (string | number | undefined)[]): string {
  return sha256(JSON.stringify(parts));
}
