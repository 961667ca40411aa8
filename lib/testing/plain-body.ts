import { randomUUID } from 'node:crypto';
import { withCallContext } from '../context/call-context.js';
import type { StandIn } from '../core/decorators/ownership.js';
import { readDecorators } from '../nest/read-decorators.js';
import type { RetryOptions } from '../policies/retry/index.js';
import { toKey } from '../effects/index.js';

/** Runs a body once, with no policy. It has a context all the same, since it may count on `currentCall()`. */
export const runPlainBody: StandIn = (definition, prototype, instance, args) =>
  withCallContext({ idempotencyKey: keyOf(definition, prototype, instance, args) }, () =>
    definition.original.apply(instance, args),
  );

function keyOf(...[definition, prototype, instance, args]: Parameters<StandIn>): string | undefined {
  try {
    const place = String(definition.key);
    const retry: RetryOptions | undefined = readDecorators(definition, prototype, place).policies.retry;
    const given = retry?.idempotencyKey;
    if (typeof given === 'function') return toKey(given.apply(instance, args), place);
    return given ? randomUUID() : undefined;
  } catch {
    // A test that is older than the decorator may pass arguments that its key function cannot read.
    return undefined;
  }
}
