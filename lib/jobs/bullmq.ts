import * as z from 'zod/mini';
import { detached } from '../context/call-context.js';
import { logger } from '../support/logger.js';
import { parseOptions } from '../support/options.js';
import { dig } from '../support/shapes.js';
import { deliver, type DeliveryOptions, optionsReader, withMethods } from './delivery.js';
import { keyFrom } from './keys.js';

/** What is used of BullMQ's `Job`. */
export interface BullJob {
  readonly id?: string;
  readonly token?: string;
  readonly queueQualifiedName: string;
  readonly timestamp: number;
  readonly attemptsMade: number;
  moveToWait(token?: string): Promise<unknown>;
}

/** What is used of BullMQ's `Worker`. */
export interface BullWorker {
  pause(doNotWaitActive?: boolean): Promise<void>;
  on(event: 'lockRenewalFailed', listener: (jobIds: string[]) => void): unknown;
}

export interface JobOptions extends DeliveryOptions {
  /** The one that took the job, which is paused at shutdown. In a `WorkerHost`, `this.worker`. */
  worker: BullWorker;
}

const readOptions = optionsReader<JobOptions>('runJob', {
  worker: withMethods('the Worker that took the job. In a WorkerHost, give this.worker', 'pause', 'on'),
});

const jobSchema = z.custom(
  (job) => typeof dig(job, 'moveToWait') === 'function' && typeof dig(job, 'token') === 'string',
  'the Job that a Worker gave its processor, outside a sandbox. If it is, upgrade BullMQ to one with job.moveToWait',
);

/** These run scripts or writes in Redis, but only on the job's own record, which is there for its next delivery to read. */
const BOOKKEEPING = [
  ...['updateProgress', 'updateData', 'log', 'clearLogs', 'extendLock', 'changePriority'],
  ...['getState', 'getDependencies', 'getDependenciesCount', 'moveToWaitingChildren', 'moveToDelayed'],
];

/** Of each worker, the jobs that it is running, and how to cancel each. */
const locks = new WeakMap<BullWorker, Map<BullJob, AbortController>>();

/**
 * Runs a BullMQ job. Its calls wait through an outage and send the same keys on each delivery. At shutdown it goes back
 * to its queue without using up an attempt. Return the result from the processor, and do not catch its error.
 */
export async function runJob<Result>(
  job: BullJob,
  options: JobOptions,
  work: () => Result | PromiseLike<Result>,
): Promise<Result> {
  const { worker, ...context } = readOptions(options);
  parseOptions(jobSchema, job, 'runJob');
  const name = `a job of ${JSON.stringify(job.queueQualifiedName)}`;
  const warn = (failed: string) => (error: unknown) => logger.warn(`Shutdown could not ${failed}: ${String(error)}`);
  detachBookkeeping(job);
  const running = locksOf(worker);
  const lock = new AbortController();
  running.set(job, lock);
  return deliver<Result>(
    {
      name,
      lost: lock.signal,
      stopTaking: () => worker.pause(true).catch(warn(`pause the worker of ${name}`)),
      async handBack(): Promise<never> {
        await job.moveToWait(job.token).catch(warn(`hand back ${name}, which is left for BullMQ to find stalled`));
        // BullMQ knows it by its name, and leaves the job alone.
        throw Object.assign(new Error('bullmq:movedToWait'), { name: 'WaitingError' });
      },
      succeed: (result) => result,
      fail(error): never {
        throw error;
      },
    },
    {
      // A hand-back or a stall is no retry: BullMQ gives no attempt for it, so the job's calls must keep theirs.
      attempt: 1 + job.attemptsMade,
      // Ids start at 1 again if the queue is removed from Redis, so the time of creation is part of it.
      idempotencyKey: keyFrom('bullmq', job.queueQualifiedName, String(job.id), job.timestamp),
      ...context,
    },
    work,
  ).finally(() => running.delete(job));
}

/** A job whose lock has run out goes to another worker, and must not wait on here to do its work again. */
function locksOf(worker: BullWorker): Map<BullJob, AbortController> {
  const known = locks.get(worker);
  if (known) return known;
  const running = new Map<BullJob, AbortController>();
  locks.set(worker, running);
  worker.on('lockRenewalFailed', (ids) => {
    const lost = new Set(ids);
    for (const [{ id }, lock] of running)
      if (lost.has(String(id))) lock.abort(new Error('The job lost its lock, so it is delivered again'));
  });
  return running;
}

/** A job that reports its progress must not count as having made a write without a key. */
function detachBookkeeping(job: BullJob): void {
  for (const name of BOOKKEEPING) {
    const method = dig(job, name);
    if (typeof method !== 'function') continue;
    const value = (...args: unknown[]): unknown => detached(() => method.apply(job, args));
    Object.defineProperty(job, name, { value, configurable: true, writable: true });
  }
}
