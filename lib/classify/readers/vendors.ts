import type { OutcomeKind } from '../../core/outcome.js';
import { type Reading, tableOf } from '../reading.js';

const specific = (kind: OutcomeKind, final?: true): Reading => ({ kind, specific: true, ...(final && { final }) });

/** An application's own exception may have the same name. */
const AWS = { $metadata: true } as const;
/** What OpenAI's and Anthropic's errors have, even for a stream that began with 200. */
const IN_STREAM = { requestID: true } as const;

/** Codes of HTTP APIs that mean something other than their status, which is often 400. */
export const readVendorCode = tableOf([
  [{ ...AWS, name: /^(Throttling|\w*Throttled)(Exception)?$/ }, specific('busy')],
  [{ ...AWS, name: /^(SlowDown|PriorRequestNotComplete|(Request|Bandwidth)LimitExceeded)$/ }, specific('busy')],
  [
    { ...AWS, name: /^(ProvisionedThroughputExceeded|TooManyRequests|LimitExceeded|TransactionInProgress)Exception$/ },
    specific('busy'),
  ],
  [{ ...AWS, name: /^RequestTimeout$/ }, specific('refused')],
  [{ ...AWS, name: /^TransactionConflictException$/ }, specific('conflict')],
  [
    { ...AWS, name: /^TransactionCanceledException$/, message: /^(?!.*ConditionalCheck).*TransactionConflict/ },
    specific('conflict'),
  ],
  [
    {
      ...AWS,
      name: /^TransactionCanceledException$/,
      message: /^(?!.*(ConditionalCheck|Validation|ItemCollection)).*(ThrottlingError|ProvisionedThroughputExceeded)/,
    },
    specific('busy'),
  ],
  // Stripe
  [{ type: /^Stripe/, code: /^(rate_limit|lock_timeout)$/ }, specific('busy')],
  // OpenAI and Anthropic: no wait brings the money back, but another provider can answer.
  [{ code: /^insufficient_quota$/ }, specific('busy', true)],
  [{ 'error.error.message': /^Your credit balance is too low/ }, specific('busy', true)],
]);

const NO_RESPONSE: Reading = { kind: 'unknown', transport: true, vague: true };

/** What SDKs throw when they have no status. */
export const readSdk = tableOf([
  [{ name: /^RequestAbortedError$/ }, 'cancelled'],
  [{ message: /^Request was aborted\.$/ }, 'cancelled'],
  [{ message: /^Request (to \S+ )?timed out(\.| after \S+)$/ }, { kind: 'unknown', transport: true, timeout: true }],
  [{ message: /^Connection (error\.$|to \S+ failed)/ }, NO_RESPONSE],
  [{ name: /^ConnectionError$/ }, NO_RESPONSE],
  [{ type: /^StripeConnectionError$/ }, NO_RESPONSE],
  [{ type: /^StripeAPIError$/, message: /^Invalid JSON/ }, NO_RESPONSE],
  [{ type: /^StripeSignatureVerificationError$/ }, 'answered'],
  // An error event in a stream of OpenAI or Anthropic, which began with 200.
  [{ ...IN_STREAM, 'error.type': /^invalid_request/ }, 'answered'],
  [{ ...IN_STREAM, 'error.error.type': /^invalid_request/ }, 'answered'],
  [{ ...IN_STREAM, 'error.message': /^/ }, 'unknown'],
  [{ ...IN_STREAM, 'error.type': /^error$/ }, 'unknown'],
  // GraphQL reports its errors with status 200.
  [{ 'response.status': [200], 'response.errors.0.message': /^/ }, 'answered'],
  [{ name: /^GraphqlResponseError$/, 'errors.0.type': /^RATE_LIMIT/ }, 'busy'],
  [{ name: /^GraphqlResponseError$/ }, 'answered'],
]);

/** nodemailer. A reply with a code means that the message was not accepted. */
export const readSmtp = tableOf([
  [{ command: /./, responseCode: [421] }, 'refused'],
  [{ command: /./, responseCode: [450, 451, 452, 454] }, 'busy'],
  [{ command: /./, code: /^(EAUTH|EDNS|ETLS)$/ }, 'refused'],
  [{ command: /./, code: /^(EENVELOPE|EMESSAGE)$/ }, 'answered'],
  [{ command: /./, message: /^(Connection timeout|Greeting never received)$/ }, 'refused'],
  [{ command: /./, code: /^(ECONNECTION|EPROTOCOL)$/ }, 'unknown'],
]);

export const readValidation = tableOf([
  [{ name: /^(\$?ZodError|ValiError)$/ }, 'answered'],
  // class-validator rejects with a list.
  [{ length: true, '0.property': /^/ }, 'answered'],
  [{ name: /(Validation|Constraint)Error$/ }, 'answered'],
  // A name can mislead: SequelizeHostNotFoundError is a failure of DNS.
  [{ name: /NotFoundError$/ }, { kind: 'answered', vague: true }],
]);
