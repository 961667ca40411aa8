import type { Runtime } from '../core/runtime.js';
import { processWide } from '../support/process-wide.js';

/** Held weakly, since one from `withPolicies`, or whose boot has failed, is never closed. */
const applications = processWide('applications', () => new Set<WeakRef<Runtime>>());
const collected = new FinalizationRegistry<WeakRef<Runtime>>((held) => applications.delete(held));

/** From now until its coverage is closed, the application hears of the calls that no context claims. */
export function addApplication(runtime: Runtime): void {
  const held = new WeakRef(runtime);
  applications.add(held);
  collected.register(runtime, held);
}

export function openApplications(): Runtime[] {
  const open: Runtime[] = [];
  for (const held of applications) {
    const runtime = held.deref();
    if (runtime && !runtime.coverage.isClosed) open.push(runtime);
    else applications.delete(held);
  }
  return open;
}
