import { STATUS_CODES } from 'node:http';
import type { CircuitOpening } from '../../policies/breaker/index.js';
import { counted, present, span } from './phrases.js';

type LastError = NonNullable<CircuitOpening['lastError']>;

const OPENERS = {
  failures: ['Opened', 'Would have opened'],
  operator: ['Forced open', 'Would have been forced open'],
  fleet: ['Opened by the fleet', 'Would have been opened by the fleet'],
} as const;

const CODES: [RegExp, string][] = [
  [/^DEADLINE_EXCEEDED$/, 'no answer within the deadline'],
  [/^ECONNREFUSED$/, 'connection refused'],
  [/^(ECONNRESET|EPIPE|UND_ERR_SOCKET)$/, 'connection lost'],
  [/^(ENOTFOUND|EAI_AGAIN)$/, 'host name not found'],
  [/^(EHOSTUNREACH|ENETUNREACH)$/, 'host unreachable'],
  [/^(ETIMEDOUT|UND_ERR_\w+_TIMEOUT)$/, 'timed out'],
];

const KINDS: Record<LastError['kind'], string> = {
  refused: 'could not connect',
  busy: 'turned away as busy',
  conflict: 'a conflict',
  unavailable: 'unavailable',
  unknown: 'failed',
  answered: 'rejected',
  bug: 'a fault in the calling code',
  local: 'refused in this process',
  cancelled: 'cancelled',
  slow: 'answered too slowly',
};

/** Why a circuit is not closed. */
export function describeOpening(opening: CircuitOpening, observed: boolean | undefined): string {
  const { by, agoMs, calls, failures, lastError, probeInMs } = opening;
  const counts = by === 'failures' ? `, after ${failures} of ${counted(calls, 'call')} failed` : '';
  const probe =
    probeInMs === undefined ? '' : probeInMs > 0 ? `Probes in ${span(probeInMs)}.` : 'The next call probes.';
  return present(
    `${OPENERS[by][observed ? 1 : 0]} ${span(agoMs)} ago${counts}.`,
    lastError && `Last error: ${describeError(lastError)}.`,
    observed ? 'Calls still go through.' : probe,
  ).join(' ');
}

/** A class or a code that has no words here is kept, since it is what the reader will search for. */
function describeError({ kind, name, code = '', status }: LastError): string {
  const known = CODES.find(([pattern]) => pattern.test(code))?.[1];
  if (status) return present('HTTP', status, STATUS_CODES[status]).join(' ');
  const details = present(name !== 'Error' && name, code).join(' ');
  return known ?? present(KINDS[kind], details && `(${details})`).join(' ');
}
