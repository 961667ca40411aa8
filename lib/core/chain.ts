import type { Attempt } from './attempt.js';
import { runBody } from './body.js';
import type { Call } from './call.js';
import type { Execution } from './execution.js';
import type { Traits } from './method.js';
import type { Failure } from './outcome.js';
import type { Stage } from './policy.js';
import type { Scope } from './scope.js';
import type { Next } from './source.js';

type Having<Hook extends keyof Stage> = Required<Pick<Stage, Hook>>[];

/** The stages of one method, outermost first, around its body. */
export class Chain {
  readonly run: Next;
  readonly traits: Traits;
  readonly keyOf: Stage['keyOf'];

  private readonly forecasts: Having<'wouldRefuse'>;
  private readonly waits: Having<'readyInMs'>;
  private readonly gates: Having<'refuseAttempt'>;
  private readonly starters: Having<'beforeAttempt'>;
  private readonly finishers: Having<'afterAttempt'>;
  private readonly timeouts: Having<'onTimeout'>;
  private readonly cancels: Having<'onCancel'>;

  constructor(stages: readonly Stage[], place: string) {
    const having = <Hook extends keyof Stage>(hook: Hook): Having<Hook> =>
      stages.filter((stage) => stage[hook]) as Having<Hook>;
    this.run = having('operator').reduceRight((next, stage) => stage.operator(next), runBody);
    this.traits = Object.assign({}, ...stages.map(({ traits }) => traits)) as Traits;
    for (const stage of having('check')) stage.check(this.traits, place);
    this.keyOf = having('keyOf')[0]?.keyOf;
    this.forecasts = having('wouldRefuse');
    this.waits = having('readyInMs');
    this.gates = having('refuseAttempt');
    this.starters = having('beforeAttempt');
    this.finishers = having('afterAttempt');
    this.timeouts = having('onTimeout');
    this.cancels = having('onCancel');
  }

  /** The first reason that a stage has to refuse an attempt in `delayMs`. */
  wouldRefuse(execution: Execution, delayMs: number): string | undefined {
    return this.forecasts.map((stage) => stage.wouldRefuse(execution, delayMs)).find(Boolean);
  }

  readyInMs(execution: Execution): number {
    return Math.max(0, ...this.waits.map((stage) => stage.readyInMs(execution)));
  }

  refuseAttempt(execution: Execution): Failure | undefined {
    for (const stage of this.gates) {
      const refusal = stage.refuseAttempt(execution);
      if (refusal) return refusal;
    }
    return undefined;
  }

  beforeAttempt(attempt: Attempt, execution: Execution): void {
    for (const stage of this.starters) stage.beforeAttempt(attempt, execution);
  }

  afterAttempt(attempt: Attempt, execution: Execution, failure: Failure | undefined, value: unknown): void {
    for (const stage of this.finishers) stage.afterAttempt(attempt, execution, failure, value);
  }

  onTimeout(call: Call, scope: Scope): void {
    for (const stage of this.timeouts) stage.onTimeout(call, scope);
  }

  onCancel(call: Call, failure: Failure): void {
    for (const stage of this.cancels) stage.onCancel(call, failure);
  }
}
