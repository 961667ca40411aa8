import { IncomingMessage } from 'node:http';
import { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { isShape, type Shape } from '../support/shapes.js';

/** How far into a method's arguments a stream is looked for. */
const MAX_DEPTH = 3;
const MAX_VALUES = 200;

/** The things among the arguments that can be read only once: streams, generators and the bodies of requests. */
export function streamsIn(args: readonly unknown[]): Shape[] {
  const found: Shape[] = [];
  const queue = args.filter(isShape).map((value) => ({ value, depth: 0 }));
  for (const { value, depth } of queue) {
    if (wasParsed(value) || value instanceof Socket || ArrayBuffer.isView(value)) continue;
    const stream = isFetchBody(value) ? value.body : value;
    if (isOneShot(stream)) found.push(stream);
    // A class deeper down is a client or a connection, whose streams are its own.
    else if (depth === 0 || (depth < MAX_DEPTH && isPlainData(value))) {
      for (const inner of partsOf(value)) {
        if (queue.length >= MAX_VALUES) break;
        if (isShape(inner)) queue.push({ value: inner, depth: depth + 1 });
      }
    }
  }
  return found;
}

/** A generator does not say whether it has begun, so it counts as used. */
export function isSpent(stream: Shape): boolean {
  if (stream instanceof Readable) return stream.readableDidRead || stream.destroyed;
  return !(stream instanceof ReadableStream) || stream.locked || Readable.isDisturbed(stream as never);
}

/** Someone is reading it, has had all that there is, and is waiting for more. */
export function isStarved(stream: unknown): boolean {
  if (!(stream instanceof Readable)) return false;
  return stream.readableFlowing !== null && !stream.readableEnded && stream.readableLength === 0;
}

/** It failed with this error, or it is an upload whose sender has hung up. */
export function isBrokenOff(stream: unknown, error: unknown): boolean {
  if (!(stream instanceof Readable) || stream.readableEnded) return false;
  const { errored } = stream;
  // A client destroys the stream with the socket's error when the dependency is the one that hangs up.
  if (!errored || 'syscall' in errored || 'socket' in errored) return false;
  return errored === error || (stream instanceof IncomingMessage && errored.message === 'aborted');
}

function isOneShot(value: unknown): value is Shape {
  if (!isShape(value)) return false;
  const isIterator = typeof value.next === 'function' && (Symbol.iterator in value || Symbol.asyncIterator in value);
  return isIterator || value instanceof Readable || value instanceof ReadableStream;
}

function isFetchBody(value: Shape): boolean {
  return value[Symbol.toStringTag] === 'Request' || value[Symbol.toStringTag] === 'Response';
}

/** A route's request whose body a parser read before the method began. */
function wasParsed(value: Shape): boolean {
  const isRequest = value instanceof IncomingMessage || value.raw instanceof IncomingMessage;
  return isRequest && value.body !== undefined && !isOneShot(value.body);
}

function isPlainData(value: Shape): boolean {
  return Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value) as object | null);
}

/** Without running a getter. */
function partsOf(value: Shape): unknown[] {
  if (Array.isArray(value)) return value.slice(0, MAX_VALUES);
  return Object.keys(value).map((key) => Object.getOwnPropertyDescriptor(value, key)?.value as unknown);
}
