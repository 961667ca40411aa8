import { type Observable, throwError } from 'rxjs';
import { isThenable, type UserValue } from '../support/shapes.js';
import type { Timer } from '../support/timers.js';
import { type Attempt, isAttempt } from './attempt.js';
import type { CallRun } from './call-run.js';
import { specOf } from './decorators/definitions.js';
import { isShuttingDownError, PolicyError } from './errors.js';
import { absorbSharedWork, forkOf, replyWith } from './fork.js';
import { bug, Frame, type Step } from './frame.js';
import { Failure, type Outcome, type TimeLimit, type Verdict } from './outcome.js';
import { type PolicyStates, qualified } from './policy.js';
import { type PriorityLevel, priorityOf } from './priority.js';
import { mayChangeTarget, mayOverlap, Repeat } from './repeat.js';
import type { PolicyRuntime } from './runtime.js';
import { type InheritedValues, type LimitOwner, Scope } from './scope.js';
import type * as contract from './stage.js';
import { scopeStorage } from './storage.js';
import { substituteOf } from './substitute.js';

/** A frame as policies see it. `stage.ts` says what each member is for. */
export class Execution extends Frame<CallRun> implements contract.PolicyExecution<unknown>, contract.PolicyRun {
  /** The outermost frame has none, but it is no policy's run. */
  declare readonly owner: Execution;

  /** Starts a call at a step of its chain. */
  static enter(root: CallRun, step: Step): void {
    const frame = new Execution(root, step, undefined, undefined, root.states as PolicyStates);
    frame.sink = root;
    root.first = frame;
    const result: unknown = frame.step.stage.run(frame);
    if (result) frame.heedRejection(result);
  }

  get dependency(): string {
    return this.root.call.method.dependency;
  }

  get partition(): string | undefined {
    return this.states.partition;
  }

  get method(): string {
    return this.root.call.method.label;
  }

  get methodId(): unknown {
    return this.root.call.method.id;
  }

  get args(): unknown[] {
    return this.root.args;
  }

  get instance(): unknown {
    return this.root.instance;
  }

  get provider(): object | undefined {
    const { instance, call } = this.root;
    return call.method.runtime.providers.has(instance as object) ? (instance as object) : undefined;
  }

  get isNested(): boolean {
    const { enclosing, origin, method } = this.root.call;
    return Boolean(
      (enclosing ?? origin)
        ?.nearby()
        .some((scope) => isAttempt(scope) && scope.call.method.dependency === method.dependency),
    );
  }

  get isStream(): boolean {
    return this.root.demand !== undefined;
  }

  get caller(): object | undefined {
    return this.root.call.enclosing;
  }

  get values(): InheritedValues {
    return this.root.call.values;
  }

  get priority(): PriorityLevel {
    return priorityOf(this.values);
  }

  get runtime(): PolicyRuntime {
    return this.root.call.method.runtime;
  }

  get startedAt(): number {
    return this.root.call.startedAt;
  }

  get remainingMs(): number {
    const { call } = this.root;
    return call.remainingMs(call.now());
  }

  get deadline(): TimeLimit | undefined {
    const { call } = this.root;
    return call.parent ? call.bindingLimit : call.limit;
  }

  get limitMs(): number | undefined {
    return this.root.call.limit?.ms;
  }

  get latency(): contract.MethodLatency {
    return this.root.timing;
  }

  get cancellation(): Failure | undefined {
    return this.root.call.cancellation;
  }

  get isAbandoned(): boolean {
    return this.root.call.enclosing?.closest(isAttempt)?.cancellation !== undefined;
  }

  get attemptNumber(): number {
    const { lastAttempt, parked } = this.root;
    return (lastAttempt?.number ?? 0) + (parked ? 0 : 1);
  }

  get isWithinRepeat(): boolean {
    return this.root.call.highestAttempt > 1;
  }

  get mayChangeTarget(): boolean {
    return mayChangeTarget(this.root);
  }

  get canGoElsewhere(): boolean {
    return Boolean(this.watcher?.canGoElsewhere?.() || (this.owner as Execution | undefined)?.canGoElsewhere);
  }

  now(): number {
    return this.root.call.now();
  }

  /** A fork gives `adopt`, to take the run's results. */
  proceed(watcher?: contract.PolicyWatcher, target?: string, adopt?: (run: Execution) => void): Execution {
    const { root, inner } = this;
    if (root.call.cancellation) root.renewFor(this);
    const states = target === undefined ? this.states : this.statesAt(target);
    const run = new Execution(root, this.step.inner, this, watcher, states);
    if (target !== undefined) run.target = target;
    run.earlier = inner?.closed ? inner.earlier : inner;
    this.inner = run as this;
    if (this.closed) run.unsubscribe();
    adopt?.(run);
    try {
      const result: unknown = run.closed ? undefined : run.step.stage.run(run);
      if (result) run.heedRejection(result);
    } catch (error) {
      run.error(bug(error));
    }
    return run;
  }

  fork(options: contract.ForkOptions = {}): Observable<unknown> {
    return forkOf(this, options);
  }

  reply(source: Observable<unknown>): void {
    replyWith(source, this);
  }

  refusal(reason: string, error: Error, outcome?: Partial<Outcome>): Failure {
    this.root.emit({ type: 'refused', reason, error }, this.states);
    return new Failure(error, { kind: 'local', final: true, ...outcome });
  }

  refuse(reason: string, error: Error): Observable<never> {
    return throwError(() => this.refusal(reason, error));
  }

  explain<Raised extends PolicyError>(make: () => Raised, limit: string, cause?: unknown): Raised {
    return PolicyError.explained(make, {
      method: this.method,
      limit,
      cause: cause ?? this.root.call.realFailure?.asCause,
    });
  }

  substitute(outcome: string, work: () => unknown, failure?: Failure): Observable<unknown> {
    return substituteOf(this, qualified(this.step.policy, outcome), work, failure);
  }

  answer(outcome: string, values: readonly unknown[]): void {
    const { root } = this;
    root.answeredBy = qualified(this.step.policy, outcome);
    root.returnedFailure = undefined;
    const given = root.call.method.isShadow ? [] : values;
    given.forEach((value, index) => this.give(value, index === given.length - 1));
    this.complete();
  }

  isOutage({ error, outcome: { kind } }: Failure): boolean {
    // Work that is handed back at a shutdown will be done by another replica.
    return (
      kind !== 'answered' && kind !== 'bug' && kind !== 'cancelled' && !isShuttingDownError(error) && !this.isAbandoned
    );
  }

  isFailure(value: unknown): boolean {
    const { returnedFailure } = this.root;
    return returnedFailure !== undefined && returnedFailure.error === value;
  }

  planRepeat(failure: Failure, isChosen = false): contract.PolicyRepeat {
    const { root } = this;
    return new Repeat(root, root.cleared ? undefined : (this.attempt ?? root.lastAttempt), failure, isChosen);
  }

  mayOverlap(): boolean {
    return mayOverlap(this.root);
  }

  mayDetach(): boolean {
    return this.root.interpreter.rule.mayOverlap((this.root.lastDetached ?? this.root).call);
  }

  objectionToSubstitute(
    { outcome }: Failure,
    isChosen = false,
  ): ReturnType<contract.PolicyExecution<unknown>['objectionToSubstitute']> {
    absorbSharedWork(this.root);
    return this.root.interpreter.rule.objectionToSubstitute(this.root.call, outcome, isChosen);
  }

  wouldRefuse(delayMs: number, target?: string): string | undefined {
    return this.forecast(target, (step, states) => step.stage.wouldRefuse?.(this.asSeenBy(step, states), delayMs)).find(
      Boolean,
    );
  }

  readyInMs(target?: string): number {
    return Math.max(
      0,
      ...this.forecast(target, (step, states) => step.stage.readyInMs?.(this.asSeenBy(step, states)) ?? 0),
    );
  }

  after(ms: number, work: () => void): Timer {
    const onTimer = (): void => {
      withdraw();
      this.resume(work);
    };
    const timer = this.root.call.method.timers.set(ms, { onTimer });
    const cancel = (): void => {
      withdraw();
      timer.cancel();
    };
    const withdraw = this.whenClosed(cancel);
    if (this.closed) cancel();
    return { cancel, dueAt: timer.dueAt };
  }

  whenCancelled(listener: (failure: Failure) => void): void {
    this.cancelListener = (failure): void => this.resume(() => listener(failure));
  }

  resume(work: () => void): void {
    if (this.closed) return;
    this.root.call.resume(() => {
      try {
        work();
      } catch (error) {
        this.error(bug(error));
      }
    });
  }

  perform<Result>(work: () => Result): Result | undefined {
    const { call } = this.root;
    return call.method.isShadow ? undefined : scopeStorage.run(call, work);
  }

  setLimit(limit: contract.PolicyLimit, attempt?: contract.PolicyAttempt): void {
    const { root } = this;
    const { call } = root;
    const { timers } = call.method;
    if (attempt) {
      const owner = this.ownerOf(limit, attempt as Attempt);
      return (attempt as Attempt).setLimit(limit.ms, 'declared', timers, attempt.startedAt, owner);
    }
    const now = call.starting ? call.startedAt : call.now();
    const isShortest = root.limitUsers === 0 || now + limit.ms < (call.limit?.expiresAt ?? Infinity);
    if (!this.limit) root.limitUsers++;
    this.limit ??= limit;
    if (!isShortest) return;
    this.limit = limit;
    call.setLimit(limit.ms, 'declared', timers, now, (root.limiter = this));
  }

  setAlarm(limit: contract.PolicyLimit, given: contract.PolicyAttempt): Timer {
    const attempt = given as Attempt;
    const { call } = attempt;
    const alarm = new Alarm();
    alarm.depth = attempt.depth;
    alarm.setLimit(limit.ms, 'declared', call.method.timers, call.now(), this.ownerOf(limit, attempt));
    return { cancel: () => alarm.clearLimit(), dueAt: call.now() + limit.ms };
  }

  /** The call's limit has run out. */
  onLimit(scope: Scope): void {
    this.ownerOf(this.limit as contract.PolicyLimit, scope).onLimit(scope);
  }

  emit(detail: UserValue): void {
    this.root.emit({ ...detail, type: qualified(this.step.policy, detail.type) }, this.states);
  }

  passOn(values: InheritedValues): void {
    const { call } = this.root;
    call.values = Object.freeze({ ...call.values, ...values });
  }

  keep(value: unknown): void {
    (this.root.kept ??= new Map()).set(this.step.policy, (this.kept = value));
  }

  enclosing<Watcher extends contract.PolicyWatcher>(): contract.EnclosingRun<Watcher> | undefined {
    const { state } = this;
    const { call } = this.root;
    const around = call.parent ? call.enclosing : call.origin;
    const holder = around?.live && state ? around.choose(holderOf, state) : undefined;
    return holder && ((holder as Attempt).runner?.runOf(state) as contract.EnclosingRun<Watcher>);
  }

  stateOf<Other>(policy: object): Other {
    return this.states.of(specOf(policy));
  }

  retainState(): () => void {
    let states: PolicyStates | undefined = this.states;
    states.retain();
    return () => {
      states?.release();
      states = undefined;
    };
  }

  get lastRequest(): contract.SeenRequest | undefined {
    const { attempt } = this;
    return attempt?.log && this.root.interpreter.rule.lastRequestOf(attempt);
  }

  get isOver(): boolean {
    return this.closed;
  }

  get isReplaceable(): boolean {
    const { attempt, root } = this;
    // Only a request accounts for an attempt that timed out, and only a signal stops its body.
    return (
      root.call.method.traits.idempotent ?? (mayChangeTarget(root) && Boolean(attempt?.heedsCancel && this.lastRequest))
    );
  }

  takeOver(): void {
    this.progress = 'taken over';
    this.unsubscribe();
    this.root.dropUnusedLimit();
  }

  verdictOn({ outcome }: Failure): Verdict {
    return this.attempt?.verdictOn(outcome) ?? 'neutral';
  }

  wasFairTrial({ outcome }: Failure): boolean {
    return this.attempt?.wasFairTrial(outcome) ?? false;
  }

  discard(failure: Failure): void {
    const { call, interpreter } = this.root;
    if (!call.method.isShadow) interpreter.rule.discard(failure, this.attempt);
  }

  /** For a stage whose `run` is async. */
  private heedRejection(result: unknown): void {
    if (isThenable(result)) result.then(undefined, (error) => this.resume(() => this.error(bug(error))));
  }

  private forecast<Answer>(target: string | undefined, ask: (step: Step, states: PolicyStates) => Answer): Answer[] {
    const { all, depth } = this.step;
    const states = target === undefined ? this.states : this.statesAt(target);
    return (target === undefined ? all : all.slice(depth + 1)).map((step) => ask(step, states));
  }

  /** A view for another stage's forecast. It is closed, since a forecast must do nothing. */
  private asSeenBy(step: Step, states: PolicyStates): Execution {
    const view = new Execution(this.root, step, undefined, undefined, states);
    view.attempt = this.attempt;
    view.closed = true;
    return view;
  }

  private statesAt(target: string): PolicyStates {
    const { root } = this;
    const states = (root.states as PolicyStates).at(String(target));
    if (!root.retained?.has(states)) states.retain();
    (root.retained ??= new Set()).add(states);
    return states;
  }

  /** What cancels `work` when the limit runs out. */
  private ownerOf(limit: contract.PolicyLimit, work: Scope): LimitOwner {
    const { call } = this.root;
    const onLimit = (scope: Scope): void => {
      if (work.cancellation || limit.holds?.() === false) return;
      const failure = work.expiry(call.method, limit.name, scope.limit);
      try {
        limit.onExpiry?.(this);
      } finally {
        work.cancel(failure);
      }
    };
    return { onLimit: (scope) => call.resume(() => onLimit(scope)) };
  }
}

/** Outside the tree, since a limit on the attempt itself would be passed on to the next service. */
class Alarm extends Scope {
  get kind(): 'marker' {
    return 'marker';
  }
}

function holderOf(above: Scope | undefined, scope: Scope, state: unknown): Scope | undefined {
  return isAttempt(scope) && scope.runner?.runOf(state) ? scope : above;
}
