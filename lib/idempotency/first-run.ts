import type { CallHandler } from '@nestjs/common';
import { Observable, type Subscriber, type Subscription } from 'rxjs';
import { detached } from '../context/call-context.js';
import { isDeadlineError, isPolicyError } from '../core/errors.js';
import type { Scope } from '../core/scope.js';
import { activeScope, scopeStorage } from '../core/storage.js';
import { failedOnRefusal, hasWritten, isAtWork } from '../effects/index.js';
import { askWhether } from '../support/user-callback.js';
import { HandlerScope } from './handler-scope.js';
import { keepValue } from './late-value.js';
import type { Lock } from './lock.js';
import type { Answer } from './record.js';
import { Recorder, type RecorderListener } from './recorder.js';
import { type HttpResponse, whenOver } from './response.js';
import type { Route } from './route.js';

/** How long a response may still take to be written once its caller has gone and its handler has ended. */
const WRITE_GRACE_MS = 2000;

type Result = { readonly value: unknown } | { readonly error: unknown };

/**
 * The request that holds a key. It ends its lock when three things are over: the handler with its policies,
 * the handler's body, which a deadline does not stop, and the response.
 */
export class FirstRun implements RecorderListener {
  private readonly scope = new HandlerScope<FirstRun>(this);
  private started: boolean;
  private startsBefore = 0;
  private working = 0;
  private usesResponse: boolean;
  private emitted: Result | undefined = undefined;
  private result: Result | undefined = undefined;
  private lateResult: Result | undefined = undefined;
  /** The response, if there is one, was not made from the body's result. */
  private overtaken = false;
  private sent: { readonly status: number; readonly answer: Answer } | undefined = undefined;
  private releases = false;
  private isResponseOver = false;
  private isSettled = false;
  private grace: NodeJS.Timeout | undefined = undefined;
  private handling: Subscription | undefined = undefined;

  constructor(
    readonly route: Route,
    private readonly lock: Lock,
    private readonly response: HttpResponse,
    private readonly routeClass: object,
    /** False if Nest calls something other than the watched handler, which may do anything first. */
    readonly isWatched: boolean,
  ) {
    this.started = this.usesResponse = !isWatched;
  }

  run(next: CallHandler, parent: Scope | undefined): Observable<unknown> {
    return new Observable((subscriber) => {
      this.startsBefore = this.route.site.startsBeneathPolicies ?? 0;
      this.scope.open(parent);
      new Recorder(this.response, this.route.settings.maxBodyBytes, this).start();
      void whenOver(this.response).then(() => {
        this.isResponseOver = true;
        this.settle();
      });
      this.handling = scopeStorage.run(this.scope, () => this.handle(next, subscriber));
      // The handler is left to finish when its caller goes, since that caller will be back for the result.
      return () => {
        this.overtaken ||= !this.result;
        if (this.scope.cancellation) this.stopHandler();
      };
    });
  }

  onBodyStart(args: unknown[]): void {
    this.started = true;
    this.usesResponse ||= args.includes(this.response);
  }

  /** The body's Promise, which nothing can stop. */
  waitFor(work: Promise<unknown>): void {
    this.working++;
    const done = (): void => {
      this.working--;
      this.settle();
    };
    work.then((value) => {
      if (this.result) this.lateResult = { value };
      done();
    }, done);
  }

  onHead(): boolean {
    // A handler that takes the response may write it before it returns.
    this.overtaken ||= !this.result && !this.usesResponse;
    return !this.overtaken && !this.releases;
  }

  onEnd(status: number, answer: Answer): void {
    this.sent ??= { status, answer };
    this.settle();
  }

  onCancel(): void {
    this.overtaken ||= !this.result;
  }

  private handle(next: CallHandler, subscriber: Subscriber<unknown>): Subscription {
    return next.handle().subscribe({
      next: (value) => {
        this.emitted = { value };
        subscriber.next(value);
      },
      // An exception filter is no part of the handler, and may write whatever becomes of the key.
      error: (error: unknown) =>
        this.conclude({ error }, () => scopeStorage.run(this.scope.enclosing, () => subscriber.error(error))),
      complete: () => this.conclude(this.emitted ?? { value: undefined }, () => subscriber.complete()),
    });
  }

  /** A deadline that cut the request off stops an Observable. A body that has not started may yet, after its pipes. */
  private stopHandler(): void {
    if (this.result || !this.started || this.working > 0) return;
    this.handling?.unsubscribe();
    this.conclude(this.emitted ?? { error: this.scope.cancellation?.error });
  }

  private conclude(result: Result, answerCaller?: () => void): void {
    const { scope } = this;
    this.result = result;
    this.overtaken ||= this.working > 0;
    const mayRelease = 'error' in result && !hasWritten(scope) && this.didNothing(result.error);
    const decide = (): void => {
      this.releases = mayRelease && !hasWritten(scope) && !isAtWork(scope) && !this.sent;
      if (this.releases && this.started) scope.giveWay(takeBack(this.lock));
      this.settle();
      answerCaller?.();
    };
    if (!mayRelease || !this.started) return decide();
    // Another branch of the handler may be about to write.
    this.working++;
    scope.whenQuiet(() => {
      this.working--;
      decide();
    });
  }

  private settle(isGraceOver = false): void {
    if (this.isSettled || !this.result || this.working > 0) return;
    this.scope.end();
    if (!this.releases && !this.sent && !isGraceOver && !(this.isResponseOver && this.overtaken)) {
      if (this.isResponseOver)
        this.grace ??= detached(() => setTimeout(() => this.settle(true), WRITE_GRACE_MS).unref());
      return;
    }
    this.isSettled = true;
    clearTimeout(this.grace);
    if (this.releases) this.lock.release();
    else this.lock.finish(this.answer(this.lateResult ?? this.result));
  }

  private didNothing(error: unknown): boolean {
    const { hasFallback, settings, site } = this.route;
    // A pipe or one of the route's own policies refused it. A fallback that threw, though, has run.
    if (!this.started) return !hasFallback || isPolicyError(error);
    // Behind another's wrapper a start cannot be traced to its request, so the proof is that there was none at all.
    if (this.isWatched && isPolicyError(error) && site.startsBeneathPolicies === this.startsBefore) return true;
    const mayStillRun = this.overtaken || (site.startsBeneathPolicies !== undefined && isDeadlineError(error));
    if (mayStillRun) return false;
    const isChosen = settings.releaseWhen && askWhether('releaseWhen', settings.releaseWhen, error) === true;
    // Without the drivers, that no write was seen says little.
    return isChosen || (this.scope.runtime?.drivers !== false && failedOnRefusal(this.scope, error));
  }

  private answer(result: Result): Answer {
    const { sent, route } = this;
    if ('error' in result) return sent?.answer ?? { kind: 'unknown' };
    if (sent && (!this.overtaken || sent.status < 400)) return sent.answer;
    // Its result is not all of its answer: it may have set a status or written a body.
    if (this.usesResponse) return { kind: 'not-kept' };
    return keepValue(result.value, route.settings.maxBodyBytes, route.isIntercepted(this.routeClass));
  }
}

/** Apart from its run, so that a socket which keeps the scope does not keep the response. */
function takeBack(lock: Lock): (write: string) => void {
  return (write) => lock.takeBack(write);
}

/** The first run of this route that the running code belongs to. */
export function activeRun(site: Route['site']): FirstRun | undefined {
  const runs = activeScope()
    ?.nearby()
    .map((scope) => (scope.kind === 'handler' ? (scope as HandlerScope<FirstRun>).run : undefined));
  return runs?.find((run) => run?.route.site === site && run.isWatched);
}
