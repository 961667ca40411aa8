import { Socket } from 'node:net';
import { type Readable, Stream } from 'node:stream';
import { dig, isShape, isStream } from '../support/shapes.js';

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
  try {
    return isStream(dig(value, 'data') ?? dig(value, 'body')) || holdsBody(value, SEARCH.depth);
  } catch {
    // A value whose getters throw is no client's response.
    return false;
  }
}

function holdsBody(value: unknown, depth: number): boolean {
  if (!isShape(value) || ArrayBuffer.isView(value)) return false;
  if (isResponse(value) || value instanceof ReadableStream || value instanceof ReadableStreamDefaultReader) return true;
  // A socket, or a stream that is being read already, is no body that waits for the caller.
  if (value instanceof Stream) return !(value instanceof Socket) && value.readableFlowing === null;
  const names = depth === 0 ? [] : Object.keys(Array.isArray(value) ? value.slice(0, SEARCH.members) : value);
  // Getters are not run, since they may load something.
  return names
    .slice(0, SEARCH.members)
    .some((name) => holdsBody(Object.getOwnPropertyDescriptor(value, name)?.value, depth - 1));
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
