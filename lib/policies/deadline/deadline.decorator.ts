import { type PolicyDecorator, protect } from '../../core/decorators/protect.js';
import { BreakwaterConfigError, type Numeric, parseOptions } from '../../support/options.js';
import { type DeadlineOptions, deadlineSchema } from './deadline.options.js';

/**
 * Fails the call with `DeadlineExceededError` when its time is up, and aborts `currentCall().signal`.
 * A bare number is the milliseconds for the whole call. With no argument, the times come from the configuration.
 */
export function Deadline(limit?: Numeric | DeadlineOptions): PolicyDecorator;
export function Deadline(limit?: unknown, ...more: unknown[]): PolicyDecorator {
  return protect({
    policy: 'deadline',
    decorator: 'Deadline',
    read(place) {
      if (more.length > 0)
        throw new BreakwaterConfigError(place, 'it takes no name. Put that on another decorator, or on @Dependency.');
      return { options: parseOptions(deadlineSchema, limit, place) };
    },
  });
}
