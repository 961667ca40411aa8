import { Subscription } from 'rxjs';
import { Call } from '../call.js';
import { Demand } from './demand.js';
import { subscribeTo } from './observable.js';
import type { ResultKind } from './result-kind.js';

/** An `async *` method starts when its first value is asked for, and goes no faster than its reader. */
export const streamKind = {
  call: (method, instance, args): AsyncGenerator<unknown> => {
    const call = new Call(method, instance, args, undefined);
    const demand = (call.demand = new Demand());
    return demand.read(() => {
      const subscription = new Subscription();
      subscribeTo(call, demand, subscription);
      return subscription;
    });
  },
  fail: (error): AsyncGenerator<unknown> => {
    const demand = new Demand();
    demand.error(error);
    return demand.read(() => Subscription.EMPTY);
  },
} satisfies ResultKind;
