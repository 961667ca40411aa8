import { ClientRequest } from 'node:http';
import { Socket } from 'node:net';
import { type Readable, Stream } from 'node:stream';
import { dig, isShape, isStream, type Shape } from '../support/shapes.js';

/** Told by its tag: `instanceof` would load Node's fetch, and would miss the `undici` package's own class. */
export function isResponse(value: unknown): value is Response {
  return isShape(value) && value[Symbol.toStringTag] === 'Response';
}

/** A response of fetch, axios, undici, got or `node:http` with a failing status. Data that only has a `status` is not one. */
export function isFailedResponse(value: unknown): boolean {
  if (!isShape(value) || !('headers' in value) || !(Number(value.status ?? value.statusCode) >= 400)) return false;
  const isAxios = isShape(value.config) && 'request' in value;
  return isAxios || [value.body, value].some(isStream) || isResponse(value);
}

/** How far a value is searched for a body, and how many members of each of its parts. */
const SEARCH = { depth: 3, members: 20 };

/** Whether the value is, or holds, a response or a body that may still be arriving. */
export function hasOpenBody(value: unknown): boolean {
  return holds(value, (part) => (part === value && isStream(part.data ?? part.body)) || isOpenBody(part));
}

/** Such a value may be waiting on any request. */
export function hasPromise(value: unknown): boolean {
  return holds(value, (part) => part instanceof Promise);
}

/** A stream that is being read, or written to from a body, counts too. Every axios response holds its `ClientRequest`. */
function isOpenBody(part: Shape): boolean {
  if (isResponse(part) || part instanceof ReadableStream || part instanceof ReadableStreamDefaultReader) return true;
  if (!(part instanceof Stream) || part instanceof Socket || part instanceof ClientRequest) return false;
  return Boolean(part.readable || part.writable);
}

function holds(value: unknown, test: (part: Shape) => boolean, depth = SEARCH.depth): boolean {
  if (!isShape(value) || ArrayBuffer.isView(value)) return false;
  try {
    if (test(value)) return true;
    if (depth === 0 || value instanceof Stream) return false;
    return membersOf(value).some((member) => holds(member, test, depth - 1));
  } catch {
    // A value whose getters throw is no client's response.
    return false;
  }
}

function membersOf(value: Shape): unknown[] {
  if (value instanceof Map || value instanceof Set || Array.isArray(value)) {
    const members: unknown[] = [];
    for (const member of value.values()) if (members.push(member) === SEARCH.members) break;
    return members;
  }
  // Getters are not run, since they may load something.
  return Object.keys(value)
    .slice(0, SEARCH.members)
    .map((name) => Object.getOwnPropertyDescriptor(value, name)?.value as unknown);
}

/** The stream under a response, or under the response inside an error. */
export function bodyOf(subject: unknown): object | undefined {
  const response = dig(subject, 'response') ?? subject;
  const body = isResponse(response) ? response.body : (dig(response, 'data') ?? dig(response, 'body'));
  return (isResponse(response) ? body instanceof ReadableStream : isStream(body)) ? (body as object) : undefined;
}

/** Frees the connection under a body that no one will read. */
export function discardStream(body: object | undefined): void {
  // Rejects only if someone is reading it already.
  if (body instanceof ReadableStream) body.cancel().catch(() => undefined);
  // undici reports the early end as an error.
  else if (body instanceof Stream) (body.on('error', () => undefined) as Partial<Readable>).destroy?.();
}

export function discardBody(subject: unknown): void {
  discardStream(bodyOf(subject));
}
