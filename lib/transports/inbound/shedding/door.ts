import type { ServerResponse } from 'node:http';
import { HttpStatus } from '@nestjs/common';
import { OVERLOADED_HEADER } from '../../../classify/headers.js';
import { formatRetryAfter } from '../../../classify/retry-after.js';
import type { Arrival, InboundGate } from '../gate.js';
import type { Shedder } from './shedder.js';

/** Callers that were refused together must not come back together. */
const RETRY_AFTER_MS = { least: 500, most: 3000 };

const BODY = JSON.stringify({
  statusCode: HttpStatus.SERVICE_UNAVAILABLE,
  code: 'OVERLOADED',
  message: 'The service is overloaded',
});

/** Answers a request with a 503. */
export type Refuse = (headers: Record<string, string>, body: string) => void;

/** Takes an HTTP request through the shedder. `next` lets it go on. */
export function passDoor(
  shedder: Shedder,
  gate: InboundGate,
  arrival: Arrival,
  response: ServerResponse,
  next: () => void,
  refuse: Refuse,
): void {
  if (arrival.route === 'exempt') return next();
  const { req: request } = response;
  // Asked here even if it need not wait, so that the user's functions see the same request under load.
  const priority = gate.priorityOf(arrival);
  const timeoutMs = gate.trustedTimeoutMs(arrival);
  const wasFlowing = request.readableFlowing;
  const start = (onFinished: () => void, waitedMs: number): void => {
    if (wasFlowing) request.resume();
    if (!arrival.hasReadVerb) request.on('end', shedder.onBodyRead);
    if (request.socket.destroyed && !shedder.report.isObserving) return onFinished();
    arrival.timeoutMs -= waitedMs;
    onClose(response, onFinished);
    next();
  };
  if (shedder.tryStart(start)) return;
  // An earlier middleware is listening to the body, which would be gone before the parser came.
  if (wasFlowing && !shedder.report.isObserving) request.pause();
  const leave = shedder.enqueue({
    priority,
    timeoutMs,
    start,
    refuse: () => {
      if (wasFlowing) request.resume();
      if (!response.headersSent) refuse(refusalHeaders(), BODY);
    },
  });
  onClose(response, leave);
}

/** Piping a stream into the response takes all of Node's ten listeners. A maximum of 0 is no limit. */
export function onClose(response: ServerResponse, listener: () => void): void {
  response.setMaxListeners(response.getMaxListeners() && response.getMaxListeners() + 1);
  response.on('close', listener);
}

function refusalHeaders(): Record<string, string> {
  const { least, most } = RETRY_AFTER_MS;
  const retryAfterMs = Math.round(least + Math.random() * (most - least));
  return {
    'content-type': 'application/json; charset=utf-8',
    'content-length': String(BODY.length),
    'retry-after': formatRetryAfter(retryAfterMs),
    'retry-after-ms': String(retryAfterMs),
    [OVERLOADED_HEADER]: 'true',
  };
}
