import { Subscription } from 'rxjs';
import { CallRun, type ResultKind } from '../call-run.js';
import { Demand } from './demand.js';
import { leave } from './observable.js';

/** An `async *` method starts when its first value is asked for, and goes no faster than its reader. */
export const streamKind = {
  call: (method, instance, args): AsyncGenerator<unknown> => {
    const run = new CallRun(method, instance, args);
    const demand = (run.demand = new Demand(method.method.runtime.backgroundTimers));
    // Its reader hears of each value through a Promise, and so in its own context.
    return demand.read(() => {
      run.start(demand);
      return new Subscription(() => leave(run));
    });
  },
  fail: (error): AsyncGenerator<unknown> => {
    const demand = new Demand();
    demand.error(error);
    return demand.read(() => Subscription.EMPTY);
  },
} satisfies ResultKind;
