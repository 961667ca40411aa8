import { z } from 'zod';
import { StoreError } from '../store/store.js';

// A record outlives a deploy, so later releases must go on reading version 1.
const VERSION = 1;

const answerSchema = z.discriminatedUnion('kind', [
  // What was sent. The body is in base64.
  z.object({
    kind: z.literal('response'),
    status: z.number(),
    headers: z.record(z.string(), z.union([z.string(), z.array(z.string())])),
    body: z.string(),
  }),
  // What the handler returned after its caller had been answered.
  z.object({ kind: z.literal('value'), value: z.unknown().optional() }),
  z.object({ kind: z.literal('not-kept') }),
  z.object({ kind: z.literal('unknown') }),
]);

const recordSchema = z.object({ v: z.literal(VERSION), fingerprint: z.string(), answer: answerSchema.optional() });

/** What a repeat is given. */
export type Answer = z.output<typeof answerSchema>;
export type KeptResponse = Extract<Answer, { kind: 'response' }>;
export type IdempotencyRecord = z.output<typeof recordSchema>;

/** A record has no answer while its handler runs. */
export function encodeRecord(fingerprint: string, answer?: Answer): string {
  return JSON.stringify({ v: VERSION, fingerprint, answer });
}

export function decodeRecord(text: string): IdempotencyRecord {
  const { data } = recordSchema.safeParse(JSON.parse(text));
  if (data) return data;
  throw new StoreError(`a record is not in format ${VERSION}. If a later release wrote it, finish that deploy`);
}
