import { classify } from '../../classify/classify.js';
import type { Reading } from '../../classify/reading.js';
import { MAX_BODY_LENGTH, mayStateLimit, withStatedLimit } from '../../classify/stated-limits.js';

/** A short body comes with its head, or just behind it. */
const PATIENCE_MS = 50;

/** What a failing response means. A rate limit may be stated only in its body, which is read from a copy. */
export async function readFailedResponse(response: Response): Promise<Reading> {
  const reading = classify(response);
  const isJson = response.headers.get('content-type')?.includes('json');
  if (!mayStateLimit(reading) || reading.retryAfterMs !== undefined || !isJson) return reading;
  return withStatedLimit(reading, await startOfBody(response.clone()));
}

async function startOfBody({ body }: Response): Promise<string> {
  if (!body) return '';
  const reader = body.getReader();
  // It settles only once the original is done with too.
  const stop = (): void => void reader.cancel().catch(() => undefined);
  const timer = setTimeout(stop, PATIENCE_MS);
  let text = '';
  try {
    for (let part = await reader.read(); !part.done && text.length < MAX_BODY_LENGTH; part = await reader.read()) {
      text += Buffer.from(part.value as Uint8Array).toString('latin1', 0, MAX_BODY_LENGTH);
    }
  } catch {
    // The caller meets that failure when it reads the original.
  }
  clearTimeout(timer);
  stop();
  return text;
}
