import * as z from 'zod/mini';
import { type Found, STAMP_BYTES } from '../store/record-store.js';
import { StoreError } from '../store/store.js';

// A record outlives a deploy, so later releases must go on reading this version. Version 1 is in format-1.ts.
const VERSION = 2;

export const answerSchema = z.discriminatedUnion('kind', [
  // What was sent. The body is in base64.
  z.object({
    kind: z.literal('response'),
    status: z.number(),
    headers: z.record(z.string(), z.union([z.string(), z.array(z.string())])),
    body: z.string(),
  }),
  // What the handler returned after its caller had been answered.
  z.object({ kind: z.literal('value'), value: z.optional(z.unknown()) }),
  z.object({ kind: z.literal('not-kept') }),
  z.object({ kind: z.literal('unknown') }),
]);

const endingSchema = z.object({
  v: z.literal(VERSION),
  answer: answerSchema,
  // The hash of a body that was compared as a stream, which is not known when its key is claimed.
  content: z.optional(z.string()),
});

/** What a repeat is given. */
export type Answer = z.output<typeof answerSchema>;
export type KeptResponse = Extract<Answer, { kind: 'response' }>;
export type Ending = z.output<typeof endingSchema>;

/** An earlier request with the same key, as it compares with this one. */
export interface Earlier {
  readonly isSameCaller: boolean;
  readonly isSamePayload: boolean;
  readonly isRunning: boolean;
  readonly answer: Answer;
  readonly content?: string;
}

/** Half of a stamp is the hash of the caller, and half is that of the payload. Both are in hex. */
const HALF_STAMP = STAMP_BYTES;

export function stampOf(caller: string, payload: string): string {
  return caller.slice(0, HALF_STAMP) + payload.slice(0, HALF_STAMP);
}

export function encodeEnding(answer: Answer, content: string | undefined): string {
  return JSON.stringify({ v: VERSION, answer, content } satisfies Ending);
}

export function compare({ stamp, state, answer }: Found, ours: string): Earlier {
  return {
    isSameCaller: stamp.startsWith(ours.slice(0, HALF_STAMP)),
    isSamePayload: stamp.endsWith(ours.slice(HALF_STAMP)),
    isRunning: state === 'running',
    ...(answer === undefined ? { answer: { kind: state === 'finished' ? 'not-kept' : 'unknown' } } : decode(answer)),
  };
}

function decode(text: string): Ending {
  const { data } = endingSchema.safeParse(JSON.parse(text));
  if (data) return data;
  throw new StoreError(`a record is not in format ${VERSION}. If a later release wrote it, finish that deploy`);
}
