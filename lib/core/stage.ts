import type { Observable, Unsubscribable } from 'rxjs';
import type { UserValue } from '../support/shapes.js';
import type { Timer } from '../support/timers.js';
import type { PolicyError } from './errors.js';
import type { AnyEvent, EventDetail } from './events.js';
import type { Failure, Hazard, Outcome, TimeLimit, Verdict } from './outcome.js';
import type { PriorityLevel } from './priority.js';
import type { PolicyRuntime } from './runtime.js';
import type { InheritedValues } from './scope.js';

// What a policy is given for each call. docs/custom-policies.md introduces it.

/** What a policy does for one method. An error that it throws, here or in a watcher, fails that call and nothing else. */
export interface PolicyStage<State = UserValue> {
  /** Takes a call. Now or later, it must `proceed`, `fail` or `reply`. */
  run(call: PolicyExecution<State>): void;
  /** The reason that it would refuse an attempt in `delayMs`, so that no one waits for that in vain. */
  wouldRefuse?(call: PolicyExecution<State>, delayMs: number): string | undefined;
  /** Milliseconds until it would let an attempt through at once, ahead of no one. `Infinity` if that waits on other calls. */
  readyInMs?(call: PolicyExecution<State>): number;
  /** The name of an inherited value. A call that lacks it goes past the stage. */
  readonly needs?: string;
  readonly traits?: StageTraits;
}

/** What a stage tells the rest of the library about itself. */
export interface StageTraits {
  /** It may run the method again. */
  readonly repeats?: boolean;
  /** It looks into the values that the method returns, and so needs them in `observe` mode. */
  readonly readsValues?: boolean;
  /** It chooses targets, so a call of it inherits none. */
  readonly choosesTargets?: boolean;
  /** It counts failures, so a method that hides them deserves a warning. */
  readonly countsFailures?: boolean;
  /** It limits the time of every call, or only of streams, so that their work is not listed as having no deadline. */
  readonly limitsTime?: 'always' | 'of-streams';
}

/** Hears of one run of the rest of the chain. Unless it takes the run over, each result then goes on towards the caller. */
export interface PolicyWatcher<State = UserValue> {
  /** The last check before an attempt that had to wait. Gives a failure to turn it away. */
  lastCheck?(run: PolicyRun<State>): Failure | undefined;
  /** Whether its stage has a better way to serve the call than a wait further in. */
  canGoElsewhere?(): boolean;
  onAttempt?(attempt: PolicyAttempt, run: PolicyRun<State>): void;
  /** The first result is a value. A stream's later ones pass unheard. */
  onValue?(value: UserValue, run: PolicyRun<State>): void;
  /** The first result is a failure, thrown or returned. Gives the one to pass on. */
  onFailure?(failure: Failure, run: PolicyRun<State>): Failure;
  /** The run has completed with no value, as an Observable may. */
  onEmpty?(run: PolicyRun<State>): void;
  /** The run has completed, failed or been stopped. It comes once, and last. */
  onEnd?(failure: Failure | undefined, run: PolicyRun<State>): void;
  /** An attempt that was cancelled has resolved after all, and no one will get its value. */
  onLateValue?(value: UserValue): void;
}

/** One run of the policies further in, and of the method. */
export interface PolicyRun<State = UserValue> {
  /** The execution that began it. */
  readonly owner: PolicyExecution<State>;
  /** The latest. `undefined` if the method has not been reached. */
  readonly attempt: PolicyAttempt | undefined;
  /** That attempt's last request to the dependency, if one was seen. */
  readonly lastRequest: SeenRequest | undefined;
  readonly isOver: boolean;
  /** If that attempt were cut off now, the repeat rule would let another target take its place. */
  readonly isReplaceable: boolean;
  /** Stops the run, and passes nothing more on from it, not even the present result. The stage must now answer itself. */
  takeOver(): void;
  /** What a failure of this run says about the dependency's health. */
  verdictOn(failure: Failure): Verdict;
  /** Whether the dependency was really asked, and had time to answer. */
  wasFairTrial(failure: Failure): boolean;
  /** Frees the connections of a failure that no one will get. */
  discard(failure: Failure): void;
}

export interface EnclosingRun<Watcher> extends PolicyRun {
  readonly watcher: Watcher;
}

export interface SeenRequest {
  /** The dependency of the call that sent it, which may be a nested one. */
  readonly dependency: string | undefined;
  /** Those of its response, in the client's own form. */
  readonly headers: unknown;
  /** Why it failed, if it did. */
  readonly outcome: Outcome | undefined;
}

/** One run of the method's body. Times are on the runtime's clock. */
export interface PolicyAttempt {
  /** From 1. */
  readonly number: number;
  readonly startedAt: number;
  /** When its first result came. */
  readonly resultAt: number;
  /** The time that this process gives such an attempt, or `Infinity`. A caller's header does not count. */
  readonly allowedMs: number;
  /** Its body is an async generator. */
  readonly isStream: boolean;
  /** The real work is going on. A Promise's may do so after the attempt was cancelled. */
  readonly working: boolean;
  /** Why it was cancelled, if it was. */
  readonly cancellation: Failure | undefined;
  /** Further fields for its `attempt` event. */
  labels: object | undefined;
  /** Calls the listener when the real work ends. */
  whenEnded(listener: () => void): void;
  /** Calls the listener with `false` at each value, and with `true` when the reader wants another. */
  watchFlow(listener: (isAwaited: boolean) => void): void;
}

/** How long the answers of a call's method, or of its partition, have taken lately. Times are 0 until there has been one. */
export interface MethodLatency {
  /** Few have come sooner. */
  readonly quickMs: number;
  /** Few have taken longer. */
  readonly longMs: number;
  /** How long a call that has this much time left can wait, and still be fairly sure to finish. */
  spareMs(remainingMs: number): number;
}

/** A time after which work is cancelled with a `DeadlineExceededError`. */
export interface PolicyLimit {
  readonly ms: number;
  /** For the error, as in "the call’s deadline". */
  readonly name: string;
  /** Asked when it runs out. `false` lets the work go on. */
  holds?(): boolean;
  onExpiry?(call: PolicyExecution<UserValue>): void;
}

/** The repeat rule's answer on running the method again. */
export interface PolicyRepeat {
  /** Why that could do something twice, if it could. The log has been told. */
  readonly hazard: Hazard | undefined;
  /** Says at once that there will be a repeat, so that what is left of the attempt is stopped or followed. */
  commit(): void;
  /** Waits until the attempt's work has stopped. Without a hazard, `call` may then proceed. */
  whenSafe(call: PolicyExecution<UserValue>, then: (hazard: Hazard | undefined) => void): void;
}

export interface ForkOptions {
  /** The attempts read it as `currentCall().target`, and the policies further in keep a state for each target. */
  readonly target?: string;
  /** It runs as a call of its own: with a new deadline, and without this caller's cancellation, keys or attempt number. */
  readonly detached?: boolean;
  /** For detached work: its deadline, unless the method's own is shorter, and a watcher of its run. */
  readonly limitMs?: number;
  readonly watcher?: PolicyWatcher;
}

/** A call, as one policy sees it. */
export interface PolicyExecution<State> {
  readonly dependency: string;
  /** The key of its `state`, if that is not the whole dependency's. */
  readonly partition: string | undefined;
  /** `Class.method`, or the `operation` of an `execute`. */
  readonly method: string;
  /** The same for all the calls of one method or operation, and for no others of the dependency. */
  readonly methodId: unknown;
  readonly args: readonly UserValue[];
  /** The `this` for the functions among the policy's options. */
  readonly instance: unknown;
  /** That instance, if the application has only that one for its token. */
  readonly provider: object | undefined;
  /** It is made inside another call of the same dependency. */
  readonly isNested: boolean;
  /** Its caller is reading it as an async generator. */
  readonly isStream: boolean;
  /** Stands for the request, job or attempt that made the call, and is the same for all of its calls. */
  readonly caller: object | undefined;
  /** What it inherits from `withCallContext` and from the calls around it. */
  readonly values: InheritedValues;
  readonly priority: PriorityLevel;
  readonly runtime: PolicyRuntime;
  /** The policy's state for the call's dependency, or for its partition or target. */
  readonly state: State;
  /** What the policy gave to `keep` during this call. */
  readonly kept: unknown;

  readonly startedAt: number;
  /** Milliseconds until the nearest deadline, or `Infinity`. */
  readonly remainingMs: number;
  /** The nearest deadline. */
  readonly deadline: TimeLimit | undefined;
  /** The length of the call's own limit, if it has one. */
  readonly limitMs: number | undefined;
  readonly latency: MethodLatency;
  /** Why the call was cancelled, if it was. */
  readonly cancellation: Failure | undefined;
  /** The attempt around this call has been cancelled, so no one would get an answer. */
  readonly isAbandoned: boolean;
  /** The number that its next attempt will have. */
  readonly attemptNumber: number;
  /** It is part of a repeat of some work further out, here or in a calling service. */
  readonly isWithinRepeat: boolean;
  /** No write that it may have made ties it to its last target. */
  readonly mayChangeTarget: boolean;
  /** A policy further out, such as a failover or a fallback, would make better use of a refusal than of a wait. */
  readonly canGoElsewhere: boolean;
  /** The rest of the chain's latest attempt. */
  readonly attempt: PolicyAttempt | undefined;
  /** The runtime's time. It stands still while a call goes straight down the chain. */
  now(): number;

  /** Runs the rest of the chain. A second attempt is refused unless the repeat rule allows it. */
  proceed(watcher?: PolicyWatcher<State>, target?: string): PolicyRun<State>;
  /** The rest of the chain as an Observable. It lasts as long as its subscription, which may be longer than the call. */
  fork(options?: ForkOptions): Observable<UserValue>;
  /** Answers with what the source gives. */
  reply(source: Observable<unknown>): void;
  fail(failure: Failure): void;
  /** Gives an error its meaning. */
  failureOf(error: unknown): Failure;
  /** Emits a `refused` event, and gives a failure that no layer retries and no breaker counts. */
  refusal(reason: string, error: Error, outcome?: Partial<Outcome>): Failure;
  /** The same as an Observable. */
  refuse(reason: string, error: Error): Observable<never>;
  /** Makes a `PolicyError` that names the method, the `limit` in words, and a cause: by default the last real failure. */
  explain<Raised extends PolicyError>(make: () => Raised, limit: string, cause?: unknown): Raised;
  /** Answers in the method's place, outside whatever has expired. `outcome` goes into the `call` event. */
  substitute(outcome: string, work: () => unknown, failure?: Failure): Observable<UserValue>;
  /** The same at once, with values that are at hand. */
  answer(outcome: string, values: readonly unknown[]): void;
  /** Whether a failure is of the kind that a fallback covers: no answer, no bug, and no caller who has left. */
  isOutage(failure: Failure): boolean;
  /** Whether a value that has just come is a failure that the method returned, such as a 503 `Response`. */
  isFailure(value: unknown): boolean;

  /** Asks the repeat rule. `isChosen` says that the user's own predicate picked this failure. */
  planRepeat(failure: Failure, isChosen?: boolean): PolicyRepeat;
  /** Whether a second attempt may run beside the first. */
  mayOverlap(): boolean;
  /** Whether its work may be detached or shared: it is in no transaction, and has no stream for an argument. Once it has detached work, the same of that. */
  mayDetach(): boolean;
  /** Why nothing may answer in the method's place after this failure, if that is so. The log has been told. */
  objectionToSubstitute(
    failure: Failure,
    isChosen?: boolean,
  ): 'unkeyed-write' | 'keyed-write' | 'transaction' | undefined;
  /** The first reason that any of the method's policies has to refuse an attempt in `delayMs`. With a `target`, any further in. */
  wouldRefuse(delayMs: number, target?: string): string | undefined;
  /** Milliseconds until all of them would let an attempt through at once. */
  readyInMs(target?: string): number;

  /** Says what the stage is waiting on, to be unsubscribed from when the call leaves it. It waits on one thing at a time. */
  waitOn(subscription: Unsubscribable): void;
  /** For a stage that has replied, and so has no run to hear it from. The listener may `answer`, and otherwise the call fails. */
  whenCancelled(listener: (failure: Failure) => void): void;
  /** Runs `work` later, as `resume` does. */
  after(ms: number, work: () => void): Timer;
  /** Runs `work` in the caller's async context, unless the call has left the stage. An error from it fails the call. */
  resume(work: () => void): void;
  /** Runs work that acts on the outside world as a part of the call. In `observe` mode it is not run. */
  perform<Result>(work: () => Result): Result | undefined;
  /** Limits the rest of the call, or one attempt. The next service is told of it. */
  setLimit(limit: PolicyLimit, attempt?: PolicyAttempt): void;
  /** Cancels the attempt unless the alarm is cancelled first. No one else is told of it. */
  setAlarm(limit: PolicyLimit, attempt: PolicyAttempt): Timer;

  emit<Event extends AnyEvent = AnyEvent & Record<string, unknown>>(detail: EventDetail<Event>): void;
  /** Adds to the `values` of the rest of this call, and of the calls inside it. */
  passOn(values: InheritedValues): void;
  keep(value: unknown): void;
  /** This policy's run in the nearest call around this one that has the same `state`, and a watcher. */
  enclosing<Watcher extends PolicyWatcher>(): EnclosingRun<Watcher> | undefined;
  /** Another policy's state for the same dependency or partition. */
  stateOf<Other>(policy: { readonly policyName: string }): Other;
  /** Keeps the partition's state from being evicted, until the function that it gives is called. */
  retainState(): () => void;
}
