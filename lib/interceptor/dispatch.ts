import { lastValueFrom, ReplaySubject } from 'rxjs';
import { Call } from '../context/call.js';
import { UndecidedResult } from '../context/undecided-result.js';
import type { Guards } from '../registry/guards.js';
import { callAsObservable, ObservableCaller } from './observable-caller.js';
import { callAsPromise } from './promise-caller.js';
import type { ProtectedMethod } from './protected-method.js';

/** Makes one call, and gives its caller the kind of value that the method itself would. */
export function dispatch(method: ProtectedMethod, instance: unknown, args: unknown[]): unknown {
  const call = new Call<Guards>(method, instance, args);
  if (method.kind === 'promise') return callAsPromise(method, call);
  return method.kind === 'observable' ? callAsObservable(method, call) : callUndecided(method, call);
}

/** Starts at once, as a Promise would, and lets the body's result say which kind the method is. */
function callUndecided(method: ProtectedMethod, call: Call<Guards>): unknown {
  const { attempt, instance, args } = call;
  const early = new ReplaySubject<unknown>();
  const caller = new ObservableCaller(method, call, early);
  attempt.holdsObservable = true;
  caller.start();
  if (attempt.held) return callAsObservable(method, call);
  if (method.kind === 'promise') return lastValueFrom(early, { defaultValue: undefined });

  let claimed = false;
  return new UndecidedResult(
    (subscriber) => {
      if (claimed) return callAsObservable(method, new Call(method, instance, args)).subscribe(subscriber);
      claimed = true;
      if (attempt.held) return callAsObservable(method, call).subscribe(subscriber);
      attempt.holdsObservable = false;
      caller.target = subscriber;
      subscriber.add(() => caller.leave());
      return early.subscribe(subscriber);
    },
    (listener) => (caller.finished ? listener() : void (caller.onFinished = listener)),
  );
}
