import type { Execution } from '../../core/execution.js';
import type { Downstream } from '../../core/source.js';
import { scopeStorage } from '../../core/storage.js';
import type { FailedTry } from './failed-try.js';

/** Runs `beforeRetry` under the call's deadline, and then the retry. Its error goes to the caller. */
export function prepareRetry(execution: Execution, downstream: Downstream, failed: FailedTry, retry: () => void): void {
  const { beforeRetry } = failed.owner;
  if (!beforeRetry) return retry();
  const { call } = execution;
  const prepare = async (): Promise<unknown> =>
    beforeRetry.call(call.instance, failed.failure.error, failed.number + 1);
  scopeStorage.run(call, prepare).then(
    () => (downstream.closed ? failed.discard() : call.resume(retry)),
    (error: unknown) => {
      failed.discard();
      if (downstream.closed) return;
      call.resume(() => downstream.error(call.method.interpreter.ofError(error, call).with({ final: true })));
    },
  );
}
