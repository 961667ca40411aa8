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

/** Whether the value is, or holds, a response or a stream that may still be arriving. */
export function hasOpenBody(value: unknown, depth: number = SEARCH.depth): boolean {
  if (isResponse(value) || isStream(value) || isStream(dig(value, 'data') ?? dig(value, 'body'))) return true;
  // A client's own response holds its socket, which is a stream too.
  if (depth === 0 || !isShape(value) || ('headers' in value && 'request' in value) || ArrayBuffer.isView(value))
    return false;
  const members: unknown[] = Array.isArray(value) ? value : Object.values(value);
  return members.slice(0, SEARCH.members).some((member) => hasOpenBody(member, depth - 1));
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
