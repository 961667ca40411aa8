import { StreamableFile } from '@nestjs/common';
import { isObservable } from 'rxjs';
import { isResponse } from '../classify/responses.js';
import { isShape, isStream } from '../support/shapes.js';
import type { Answer } from './record.js';

const PLAIN = new Set<unknown>([null, Object.prototype, Array.prototype, Date.prototype]);

/**
 * Keeps a result that came too late to be sent, for a repeat to send as its own. JSON forgets classes, and an
 * interceptor may go by the class to leave fields out, so with `plainOnly` an instance of one is not kept.
 */
export function keepValue(value: unknown, maxBytes: number, plainOnly: boolean): Answer {
  if (isObservable(value)) return { kind: 'unknown' };
  if (isStream(value) || isResponse(value) || value instanceof StreamableFile) return { kind: 'not-kept' };
  let isPlain = true;
  function check(this: Record<string, unknown>, key: string, converted: unknown): unknown {
    const original = this[key];
    isPlain &&= !isShape(original) || PLAIN.has(Object.getPrototypeOf(original));
    return converted;
  }
  try {
    const text = JSON.stringify(value, check) as string | undefined;
    if (text === undefined) return { kind: 'value' };
    const isKept = Buffer.byteLength(text) <= maxBytes && (isPlain || !plainOnly) && !(value instanceof Uint8Array);
    return isKept ? { kind: 'value', value: JSON.parse(text) } : { kind: 'not-kept' };
  } catch {
    // It has a cycle or a bigint.
    return { kind: 'not-kept' };
  }
}
