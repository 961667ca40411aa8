import { randomUUID } from 'node:crypto';
import { withCallContext } from '../context/call-context.js';
import type { StandIn } from '../core/decorators/ownership.js';
import { activeScope } from '../core/storage.js';
import type { FailoverOptions } from '../policies/failover/index.js';
import { readDecorators } from '../nest/read-decorators.js';
import type { RetryOptions } from '../policies/retry/index.js';
import { toKey } from '../effects/index.js';

/** Runs a body once, with no policy. It has a context all the same, since it may count on `currentCall()`. */
export const runPlainBody: StandIn = (definition, prototype, instance, args) => {
  const { idempotencyKey, target } = contextOf(definition, prototype, instance, args);
  return withCallContext({ idempotencyKey }, () => {
    Object.assign(activeScope() ?? {}, { target });
    return definition.original.apply(instance, args);
  });
};

function contextOf(...[definition, prototype, instance, args]: Parameters<StandIn>): {
  idempotencyKey?: string;
  target?: string;
} {
  try {
    const place = String(definition.key);
    const { retry, failover }: { retry?: RetryOptions; failover?: FailoverOptions } = readDecorators(
      definition,
      prototype,
      place,
    ).policies;
    const given = retry?.idempotencyKey;
    const idempotencyKey =
      typeof given === 'function' ? toKey(given.apply(instance, args), place) : given ? randomUUID() : undefined;
    return { idempotencyKey, target: failover?.targets?.[0] };
  } catch {
    // A test that is older than the decorator may pass arguments that its key function cannot read.
    return {};
  }
}
