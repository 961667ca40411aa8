import { performance } from 'node:perf_hooks';
import { PRIORITY_HEADER } from '../../classify/headers.js';
import { PRIORITIES, type PriorityLevel, toPriority } from '../../core/priority.js';
import type { Runtime } from '../../core/runtime.js';
import { type InheritedValues, NO_VALUES } from '../../core/scope.js';
import { logger } from '../../support/logger.js';
import { askWhether, runCallback } from '../../support/user-callback.js';
import type { InboundScope } from './inbound-scope.js';
import type { InboundSettings } from './inbound.options.js';
import { type HeaderSource, readAttempt, readTimeoutMs } from './request-headers.js';
import type { RoutePriority } from './route-priority.js';
import { ShedReport } from './shedding/report.js';
import { Shedder } from './shedding/shedder.js';

const VALUES: Record<PriorityLevel, InheritedValues> = {
  critical: Object.freeze({ priority: 'critical' }),
  normal: NO_VALUES,
  background: Object.freeze({ priority: 'background' }),
};

/** What a transport knows of a request when it arrives. */
export interface Arrival {
  /** What the user's functions are given. */
  readonly request: unknown;
  readonly attempt: number;
  /** `Infinity` if the caller gave none. */
  timeoutMs: number;
  readonly hasReadVerb: boolean;
  /** The priorities that its route and its header give it. */
  readonly route: RoutePriority | undefined;
  readonly claimed: PriorityLevel | undefined;
  /** What the user's functions have said, so that each is asked once. */
  priority: PriorityLevel | undefined;
  isTrusted: boolean | undefined;
}

export function arrivalOf(
  request: unknown,
  header: HeaderSource,
  hasReadVerb: boolean,
  route: RoutePriority | undefined,
): Arrival {
  return {
    request,
    attempt: readAttempt(header),
    timeoutMs: readTimeoutMs(header),
    hasReadVerb,
    route,
    claimed: toPriority(header(PRIORITY_HEADER)),
    priority: undefined,
    isTrusted: undefined,
  };
}

/** Decides how much of what a caller asks is obeyed. It is the same for every transport. */
export class InboundGate {
  /** Present if the application sheds, or observes what it would shed. */
  readonly shedder: Shedder | undefined;

  private loggedIgnoredDeadline = false;

  constructor(
    private readonly settings: InboundSettings,
    private readonly runtime: Runtime,
  ) {
    this.shedder = settings.shed ? new Shedder(new ShedReport(runtime, settings.shed === 'observe')) : undefined;
  }

  /** Whether any request can be cut off. */
  get cancels(): boolean {
    return Boolean(this.settings.trustDeadline || this.settings.cancelOnDisconnect);
  }

  get isShuttingDown(): boolean {
    return this.runtime.shuttingDown;
  }

  whenShuttingDown(listener: () => void): void {
    this.runtime.whenShuttingDown(listener);
  }

  /** Opens the request's scope, and says whether a disconnect should cancel it. */
  admit(scope: InboundScope, arrival: Arrival): boolean {
    const timeoutMs = this.trustedTimeoutMs(arrival);
    scope.runtime = this.runtime;
    scope.highestAttempt = arrival.attempt;
    scope.values = VALUES[this.priorityOf(arrival)];
    if (this.shedder) scope.startedAt = performance.now();
    const hasDeadline = timeoutMs !== Infinity;
    if (!hasDeadline && !this.settings.cancelOnDisconnect) return false;

    const mayCancel = this.mayCancel(arrival);
    // Even a write is turned away if it arrives expired. Once admitted, it runs to its end.
    const isLimited = hasDeadline && (mayCancel || timeoutMs <= 0);
    const endsOnDisconnect = mayCancel && this.settings.cancelOnDisconnect === true;
    scope.cancellable = isLimited || endsOnDisconnect;
    if (isLimited) scope.setLimit(timeoutMs, 'caller', this.runtime.timers, this.runtime.clock.now());
    return endsOnDisconnect;
  }

  /** The application's own choice comes first, then a trusted caller's, and then the route's. */
  priorityOf(arrival: Arrival): PriorityLevel {
    const { claimed, route = 'normal' } = arrival;
    return (arrival.priority ??=
      this.choosePriority(arrival) ??
      (claimed && this.trusts(arrival) ? claimed : route === 'exempt' ? 'critical' : route));
  }

  /** `Infinity` unless a caller that is trusted has given one. */
  trustedTimeoutMs(arrival: Arrival): number {
    if (arrival.timeoutMs === Infinity || this.trusts(arrival)) return arrival.timeoutMs;
    if (!this.settings.trustDeadline && !this.loggedIgnoredDeadline) {
      this.loggedIgnoredDeadline = true;
      logger.warn(
        'A request carried a deadline, which was ignored. Set inbound.trustDeadline to obey callers you trust.',
      );
    }
    return Infinity;
  }

  private mayCancel({ hasReadVerb, request }: Arrival): boolean {
    const { cancelWrites, isRead } = this.settings;
    return (
      hasReadVerb || cancelWrites === true || (isRead !== undefined && askWhether('isRead', isRead, request) === true)
    );
  }

  private choosePriority({ request }: Arrival): PriorityLevel | undefined {
    const { priority: choose } = this.settings;
    if (!choose) return undefined;
    const ask = (): PriorityLevel | undefined => {
      const chosen = choose(request);
      const level = toPriority(chosen);
      if (!chosen || level) return level;
      throw new TypeError(`It must return one of ${PRIORITIES.join(', ')}, or nothing.`);
    };
    return runCallback('inbound.priority', ask, choose);
  }

  private trusts(arrival: Arrival): boolean {
    const { trustDeadline = false } = this.settings;
    if (typeof trustDeadline !== 'function') return trustDeadline;
    return (arrival.isTrusted ??= askWhether('trustDeadline', trustDeadline, arrival.request) === true);
  }
}
