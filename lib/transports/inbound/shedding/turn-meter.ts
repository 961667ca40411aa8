import { createHook } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { isRequest } from '../../../core/request-scope.js';
import { activeScope } from '../../../core/storage.js';

/** A request that has run for longer is a stream or a job, and its work is no sign of too many requests. */
const YOUNG_MS = 1000;

/** One turn of the event loop. */
export interface Turn {
  readonly busyMs: number;
  readonly idleMs: number;
  /** Its longest stretch of work that was no request's: a job's, the collector's, or a pause of the whole process. */
  readonly otherMs: number;
  /** The responses that ended in it. */
  readonly finished: number;
}

interface Cohort {
  readonly since: number;
  running: number;
  readonly onFinished: () => void;
}

/** A clock that stands still while the event loop waits. */
const busyTimeAt = (now: number): number => now - performance.nodeTiming.idleTime;

/** Measures turns of the event loop, and tells the work of many requests from one long piece of other work. */
export class TurnMeter {
  isAttributing = false;

  private finished = 0;
  /** The requests that started in this second and in the last. Older ones are forgotten. */
  private cohorts = [this.newCohort(0), this.newCohort(0)] as const;
  private turnAt = 0;
  private turnBusyAt = 0;
  private markAt = 0;
  private otherMs = 0;
  /** How many callbacks are nested, and at which depth that of a request began. */
  private depth = 0;
  private requestDepth: number | undefined = undefined;
  private readonly hook = createHook({ before: () => this.beforeCallback(), after: () => this.afterCallback() });

  constructor(private readonly onFinished: () => void) {}

  /** The young requests whose responses have not ended. */
  get running(): number {
    return this.cohorts[0].running + this.cohorts[1].running;
  }

  /** The rest of the running callback is that request's. Gives the function to call when its response ends. */
  noteStart(now: number): () => void {
    if (now - this.cohorts[0].since >= YOUNG_MS) this.cohorts = [this.newCohort(now), this.cohorts[0]];
    this.cohorts[0].running++;
    if (this.isAttributing) this.requestDepth ??= this.depth;
    return this.cohorts[0].onFinished;
  }

  /** Begins a turn. */
  reset(now: number): void {
    this.turnAt = now;
    this.turnBusyAt = this.markAt = busyTimeAt(now);
    this.otherMs = this.finished = 0;
    this.requestDepth = undefined;
  }

  /** Ends the turn, and begins the next. */
  endTurn(now: number): Turn {
    const { turnAt, turnBusyAt, markAt, otherMs, finished } = this;
    this.reset(now);
    const busyMs = this.turnBusyAt - turnBusyAt;
    return { busyMs, idleMs: now - turnAt - busyMs, otherMs: Math.max(otherMs, this.markAt - markAt), finished };
  }

  /** What has run since the last request's work was one stretch of other work. */
  endOtherWork(): void {
    const now = busyTimeAt(performance.now());
    if (this.requestDepth === undefined) this.otherMs = Math.max(this.otherMs, now - this.markAt);
    this.markAt = now;
  }

  /** The rest of the running callback is a request's, whatever its context says. */
  readonly beginRequestWork = (): void => {
    if (!this.isAttributing) return;
    this.endOtherWork();
    this.requestDepth ??= this.depth;
  };

  /** Tells by its context whose each callback is. That slows Promises, so it is only for times of trouble. */
  attribute(isWanted: boolean): void {
    if (isWanted === this.isAttributing) return;
    this.isAttributing = isWanted;
    this.requestDepth = undefined;
    if (isWanted) this.hook.enable();
    else this.hook.disable();
  }

  private newCohort(since: number): Cohort {
    const onFinished = (): void => {
      cohort.running--;
      this.finished++;
      this.onFinished();
    };
    const cohort = { since, running: 0, onFinished };
    return cohort;
  }

  private beforeCallback(): void {
    this.depth++;
    const request = this.requestDepth === undefined ? activeScope()?.closest(isRequest) : undefined;
    if (request && this.turnAt - request.startedAt < YOUNG_MS) this.beginRequestWork();
  }

  private afterCallback(): void {
    if (this.depth-- !== this.requestDepth) return;
    this.endOtherWork();
    this.requestDepth = undefined;
  }
}
