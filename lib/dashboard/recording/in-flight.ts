import type { CallRun } from '../../core/call-run.js';
import type { RunningCall } from '../../core/running-calls.js';
import type { DependencyTable } from '../../registry/dependency-table.js';
import { realRunOf } from '../../registry/shadow.js';

/** Jobs are among the running calls too. */
const isCall = (running: RunningCall): running is CallRun => 'call' in running;

/** The calls that have yet to end, in any mode. The runtime lists only those that are enforced. */
export class InFlight {
  private readonly unenforced = new Set<CallRun>();

  constructor(private readonly table: DependencyTable) {
    table.runtime.running.onUnenforced = (run): void => {
      if (isCall(run) && !run.call.method.isShadow) this.unenforced.add(run);
    };
    // Of the observed calls that began earlier, only those whose shadows are still running can be found.
    for (const run of table.all().flatMap(({ shadows }) => [...shadows].map(realRunOf))) {
      if (run) this.unenforced.add(run);
    }
  }

  all(): CallRun[] {
    return [...this.table.runtime.running.all().filter(isCall), ...this.unenforced].filter(({ closed }) => !closed);
  }

  sweep(): void {
    for (const run of this.unenforced) if (run.closed) this.unenforced.delete(run);
  }

  stop(): void {
    this.table.runtime.running.onUnenforced = undefined;
  }
}
