import { type Caller, CallRun, type ResultKind } from '../call-run.js';

/** No literal, which V8 allocates as old once calls last a while. Each result would then outlive its call. */
export class Awaiter implements Caller {
  constructor(
    readonly complete: (value: unknown) => void,
    readonly error: (error: unknown) => void,
  ) {}
}

/** A Promise method starts at once. */
export const promiseKind: ResultKind = {
  call: (method, instance, args) =>
    new Promise((resolve, reject) => new CallRun(method, instance, args).start(new Awaiter(resolve, reject))),
  fail: (error) => Promise.reject(error),
};
