import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { SHOULD_RETRY_HEADER } from '../classify/headers.js';
import { pairsIn } from '../support/pairs.js';
import { isShape } from '../support/shapes.js';
import type { Answer, KeptResponse } from './record.js';
import { type HttpResponse, rawOf } from './response.js';

/** These belong to one connection or one moment, or would hand a session to whoever repeats the request. */
const NEVER_KEPT = new Set([
  'set-cookie',
  'connection',
  'keep-alive',
  'transfer-encoding',
  'trailer',
  'content-length',
  'date',
]);
const MAX_HEADER_BYTES = 16_384;

/** Statuses that a caller would retry, only to be replayed the same. */
const invitesRetry = (status: number): boolean => status >= 500 || [408, 409, 429].includes(status);

export interface RecorderListener {
  /** Called before the head is written. Says whether this is the response that repeats will get. */
  onHead(): boolean;
  /** Called before the last bytes are written. */
  onEnd(status: number, answer: Answer): void;
}

type Writer = (...args: unknown[]) => unknown;

/** Copies a response as it is written, which is after every interceptor, serializer and exception filter. */
export class Recorder {
  private readonly raw: ServerResponse;
  /** Middleware set these, and will set them afresh for a repeat. */
  private readonly earlier: OutgoingHttpHeaders;
  private head: Pick<KeptResponse, 'status' | 'headers'> | undefined = undefined;
  private chunks: Buffer[] = [];
  private bytes = 0;

  constructor(
    response: HttpResponse,
    private readonly maxBodyBytes: number,
    private readonly listener: RecorderListener,
  ) {
    this.raw = rawOf(response);
    this.earlier = { ...response.getHeaders() };
  }

  start(): void {
    this.before('writeHead', (status, ...rest) => this.readHead(Number(status), rest.find(isShape)));
    this.before('write', (chunk, encoding) => this.readChunk(chunk, encoding));
    this.before('end', (chunk, encoding) => this.readEnd(chunk, encoding));
  }

  private before(name: 'writeHead' | 'write' | 'end', read: Writer): void {
    const write = (this.raw[name] as Writer).bind(this.raw);
    const writeAndRead: Writer = (...args) => {
      read(...args);
      return write(...args);
    };
    (this.raw as unknown as Record<typeof name, Writer>)[name] = writeAndRead;
  }

  private readHead(status: number, given: object = {}): NonNullable<Recorder['head']> {
    if (this.head) return this.head;
    const isFinal = this.listener.onHead();
    if (isFinal && invitesRetry(status) && !this.raw.headersSent) this.raw.setHeader(SHOULD_RETRY_HEADER, 'false');
    const headers = [...Object.entries(this.raw.getHeaders()), ...pairsOf(given)]
      .map(([name, value]) => [name.toLowerCase(), Array.isArray(value) ? value.map(String) : String(value)] as const)
      .filter(([name, value]) => !NEVER_KEPT.has(name) && String(value) !== String(this.earlier[name]));
    if (invitesRetry(status)) headers.push([SHOULD_RETRY_HEADER, 'false']);
    return (this.head = { status, headers: Object.fromEntries(headers) });
  }

  private readChunk(chunk: unknown, encoding: unknown): void {
    this.readHead(this.raw.statusCode);
    if (this.bytes > this.maxBodyBytes || (typeof chunk !== 'string' && !(chunk instanceof Uint8Array))) return;
    const charset = typeof encoding === 'string' ? (encoding as BufferEncoding) : undefined;
    this.bytes += Buffer.byteLength(chunk, charset);
    if (this.bytes > this.maxBodyBytes) this.chunks = [];
    else this.chunks.push(typeof chunk === 'string' ? Buffer.from(chunk, charset) : Buffer.from(chunk));
  }

  private readEnd(chunk: unknown, encoding: unknown): void {
    this.readChunk(chunk, encoding);
    const head = this.readHead(this.raw.statusCode);
    const fits = this.bytes <= this.maxBodyBytes && JSON.stringify(head.headers).length <= MAX_HEADER_BYTES;
    // A stream that fails half-way may still be ended.
    const isCutShort = this.bytes > 0 && this.bytes < Number(this.raw.getHeader('content-length'));
    const body = Buffer.concat(this.chunks).toString('base64');
    this.listener.onEnd(head.status, fits && !isCutShort ? { kind: 'response', ...head, body } : { kind: 'not-kept' });
  }
}

/** `writeHead` takes an object, or names and values in turn in one list. */
function pairsOf(headers: object): [string, unknown][] {
  if (!Array.isArray(headers)) return Object.entries(headers);
  return pairsIn<unknown>(headers).map(([name, value]) => [String(name), value]);
}
