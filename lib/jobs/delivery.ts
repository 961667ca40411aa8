import * as z from 'zod/mini';
import { type CallContextOptions, contextFields, withCallContext } from '../context/call-context.js';
import { cancelOnAbort } from '../context/signal-watch.js';
import { isShuttingDownError, ShuttingDownError } from '../core/errors.js';
import { Failure } from '../core/outcome.js';
import type { RunningCall } from '../core/running-calls.js';
import type { Runtime } from '../core/runtime.js';
import { Scope } from '../core/scope.js';
import { activeScope, scopeStorage } from '../core/storage.js';
import { watchUnkeyedWrites } from '../effects/index.js';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import { logger } from '../support/logger.js';
import { optionsOf, parseOptions, type Schema } from '../support/options.js';
import { dig } from '../support/shapes.js';

/** Those of `withCallContext`, with other defaults. */
export interface DeliveryOptions extends CallContextOptions {
  /** The application's, which says when shutdown begins. Inject it. */
  registry: DependencyRegistry;
  /** Default: 1, and one more for each delivery that failed. A hand-back at shutdown is not counted. */
  attempt?: CallContextOptions['attempt'];
  /** Used as it is, so it must be unique across queues. Default: one that is derived from the queue and the id. */
  idempotencyKey?: CallContextOptions['idempotencyKey'];
  /** Default true. */
  wait?: CallContextOptions['wait'];
  /** Default `'background'`, unless `wait` is false. */
  priority?: CallContextOptions['priority'];
}

export function withMethods<Value>(expected: string, ...names: string[]): Schema<Value> {
  return z.custom<Value>((value) => names.every((name) => typeof dig(value, name) === 'function'), expected);
}

const registrySchema = withMethods<DependencyRegistry>('the DependencyRegistry. Inject it', 'execute', 'snapshot');

/** Checks all the options before the work starts, so that a mistake in them is never taken for its failure. */
export function optionsReader<Options extends DeliveryOptions>(
  place: string,
  fields: Record<string, z.ZodMiniType>,
): (given: Options) => Options {
  const known = optionsOf({ ...contextFields, registry: registrySchema, ...fields });
  // `optionsOf` makes every field optional.
  const required = Object.entries({ registry: registrySchema, ...fields }).map(([name, field]) => ({
    name,
    schema: z.object({ [name]: field }),
  }));
  return (given) => {
    const options = parseOptions(known, given, place) as Record<string, unknown>;
    for (const { name, schema } of required) if (!(name in options)) parseOptions(schema, { [name]: undefined }, place);
    return options as Options;
  };
}

/** One delivery, as its broker sees it. */
export interface Delivery<Result> {
  /** For the log. */
  readonly name: string;
  /** Aborts if the broker has taken it back by itself. */
  readonly lost: AbortSignal;
  /** Stops further deliveries. It may be called again, and never rejects. */
  stopTaking(): Promise<void>;
  handBack(): Promise<Result>;
  succeed(result: Result): Result;
  /** `mayRepeat` is false after a write without a key. */
  fail(error: unknown, mayRepeat: boolean): Result;
}

/** It lies around the job's context, and keeps the log of its writes after that has ended. */
class JobScope extends Scope implements RunningCall {
  place = -1;
  /** Shutdown has refused or cancelled one of its calls, whatever error its code then made of that. */
  wasInterrupted = false;
  readonly unkeyedWrite = watchUnkeyedWrites(this);

  constructor(readonly name: string) {
    super();
  }

  get kind(): 'marker' {
    return 'marker';
  }

  /** Its calls are cut off by themselves. */
  cutOff(): void {
    this.wasInterrupted = true;
  }

  override onFailure(failure: Failure): void {
    this.enclosing?.onFailure(failure);
  }
}

const isJob = (scope: Scope): scope is JobScope => scope instanceof JobScope;
const watched = new WeakSet<Runtime>();

/** An event is emitted in the context of its call, so this hears of a refusal at any depth. */
function watchRefusals(runtime: Runtime): void {
  if (watched.has(runtime)) return;
  watched.add(runtime);
  runtime.events.observable.subscribe((event) => {
    const job = dig(event, 'reason') === 'shutting-down' ? activeScope()?.closest(isJob) : undefined;
    if (job) job.wasInterrupted = true;
  });
}

/** Runs the work of one delivery, and tells the broker how it ended. */
export async function deliver<Result>(
  delivery: Delivery<Result>,
  { registry, ...context }: DeliveryOptions,
  work: () => Result | PromiseLike<Result>,
): Promise<Result> {
  const { runtime } = registry.table;
  const job = new JobScope(delivery.name);
  job.runtime = runtime;
  const handBack = async (): Promise<Result> => {
    // Otherwise it would come straight back to this process.
    await delivery.stopTaking();
    return delivery.handBack();
  };
  watchRefusals(runtime);
  const shutdown = runtime.whenShuttingDown(() => void delivery.stopTaking());
  // `close()` waits for the whole job, and not only for its calls.
  runtime.running.add(job);
  let stopWatching: (() => void) | undefined;
  try {
    if (runtime.shuttingDown) return await handBack();
    job.open(activeScope());
    stopWatching = cancelOnAbort(job, delivery.lost);
    let result: Result;
    try {
      result = await scopeStorage.run(job, () => withCallContext({ wait: true, ...context }, async () => work()));
    } catch (error) {
      if (!mayHandBack(job, error, registry.shutdown)) return delivery.fail(error, job.unkeyedWrite() === undefined);
      // It is never ended, so that a branch which is still running can start no call beside the next delivery.
      job.cancel(new Failure(new ShuttingDownError(delivery.name), { kind: 'cancelled' }));
      return await handBack();
    }
    return delivery.succeed(result);
  } finally {
    stopWatching?.();
    shutdown.unsubscribe();
    runtime.running.remove(job);
    if (!(runtime.shuttingDown && job.cancellation)) job.end();
    job.dropRecords();
  }
}

function mayHandBack(job: JobScope, error: unknown, shutdown: AbortSignal): boolean {
  if (!shutdown.aborted) return false;
  // The job's own code may stop for the shutdown, as with `throwIfAborted`.
  const gaveWay = [error, dig(error, 'cause')].some((one) => one === shutdown.reason || isShuttingDownError(one));
  if (!job.wasInterrupted && !gaveWay) return false;
  const write = job.unkeyedWrite();
  if (write === undefined) return true;
  logger.warn(
    `Shutdown interrupted ${job.name}. It fails and is not handed back, because it had made a write without a key (${write}). Declare idempotencyKey or idempotent on that write’s method, and use withItemKey for each item.`,
  );
  return false;
}
