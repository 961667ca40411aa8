import { CircuitOpenError, DeadlineExceededError } from 'nestjs-breakwater';
import { PassThrough } from 'node:stream';
import { Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { ContextScope } from '../../lib/core/context-scope.js';
import { Failure } from '../../lib/core/outcome.js';
import { activeScope } from '../../lib/core/storage.js';
import { activeRun, FirstRun } from '../../lib/idempotency/first-run.js';
import { noteFailure } from '../../lib/effects/index.js';
import { advance, deferred, fakeClock } from '../support/time.js';

/** The handler, its body and the response can end in any order, which the test chooses. */
function begin({ isWatched = true, hasFallback = false, releaseWhen = undefined as unknown, site = {} as any } = {}) {
  fakeClock();
  const [handler, request, endings] = [new Subject(), new ContextScope(1), [] as unknown[]];
  const lock: any = {
    release: () => endings.push('released'),
    finish: (answer: any) => endings.push(answer.status ?? answer.value ?? answer.kind),
  };
  const headers: Record<string, string> = {};
  const response: any = Object.assign(new PassThrough().resume(), {
    getHeaders: () => headers,
    getHeader: () => undefined,
    setHeader: (name: string, value: string) => (headers[name] = value),
    writeHead: () => undefined,
  });
  const route: any = { site, hasFallback, settings: { maxBodyBytes: 99, releaseWhen }, isIntercepted: () => false };
  const run = new FirstRun(route, lock, response, {}, isWatched);
  let inside!: { scope: any; found: unknown[] };
  const handle = () => ((inside = { scope: activeScope(), found: [activeRun(site), activeRun({} as any)] }), handler);
  const subscription = run.run({ handle }, request).subscribe({ error: () => undefined });
  const body = deferred();
  const steps = {
    start: () => run.onBodyStart([]),
    'take the response': () => run.onBodyStart([response]),
    work: () => run.waitFor(body.promise),
    'work ends': () => body.resolve('late'),
    'work fails': () => body.reject(new Error()),
    'start beneath a wrapper': () => site.startsBeneathPolicies++,
    emit: () => handler.next('value'),
    return: () => (handler.next('value'), handler.complete()),
    'end empty': () => handler.complete(),
    throw: () => handler.error(new Error()),
    refuse: () => handler.error(new CircuitOpenError('dep')),
    'time out': () => handler.error(new DeadlineExceededError()),
    cancel: () => request.cancel(new Failure(new DeadlineExceededError(), { kind: 'unknown' })),
    leave: () => subscription.unsubscribe(),
    'hang up': () => response.destroy(),
    '1999 ms': () => advance(1999),
    '10 ms': () => advance(10),
    '1 ms': () => advance(1),
  } as Record<string, () => unknown>;

  /** Gives how the lock ended, which must not be before the last step. A number is the status that is sent. */
  async function play(script: string) {
    for (const step of script.split(', ')) {
      expect(endings).toEqual([]);
      await (/^\d+$/.test(step) ? Object.assign(response, { statusCode: Number(step) }).end() : steps[step]!());
      await advance();
    }
    return endings;
  }
  return { run, play, headers, request, inside, handler };
}

const always = () => true;
const wrapped = () => ({ site: { startsBeneathPolicies: 3 } });

describe('the first request with a key', () => {
  it.each([
    ['start, return, 201', {}, 201],
    ['start, throw, 500', {}, 500],
    ['take the response, 201, return', {}, 201],
    ['take the response, 400, return', {}, 400],
    ['start, 202, return', {}, 202],
    ['start, 400, return', {}, 'value'],
    ['start, leave, 504, return', {}, 'value'],
    ['start, leave, return, hang up', {}, 'value'],
    ['start, leave, end empty, hang up', {}, 'value'],
    ['start, leave, throw, hang up', {}, 'unknown'],
    ['take the response, leave, 504, return', {}, 'not-kept'],
    ['take the response, cancel, 504, return', {}, 'not-kept'],
    ['start, return, hang up, 1999 ms, 1 ms', {}, 'value'],
    ['start, return, 1999 ms, 1 ms, leave, 500', {}, 500],
    ['start, return, cancel, 500', {}, 500],
    ['start, work, time out, 504, work ends', {}, 'late'],
    ['start, work, time out, 504, work fails', {}, 504],
    ['start, work, return, 200, work ends', {}, 200],
    ['start, work, work ends, throw, 500', {}, 500],
    ['start, cancel, leave, 504', {}, 504],
    ['start, emit, cancel, leave, 504', {}, 'value'],
    ['start, work, cancel, leave, 504, work ends, return', {}, 'value'],
    ['cancel, leave, 504, start, return', {}, 'value'],
    ['throw', {}, 'released'],
    ['return, 200', {}, 200],
    ['refuse', { hasFallback: true }, 'released'],
    ['throw, 500', { hasFallback: true }, 500],
    ['refuse, 503', { isWatched: false }, 503],
    ['start, refuse, 503', {}, 503],
    ['start, throw, 10 ms', { releaseWhen: always }, 'released'],
    ['start, time out, 10 ms', { releaseWhen: always }, 'released'],
    ['start, throw, 500', { releaseWhen: () => false }, 500],
    ['start, leave, throw, 500', { releaseWhen: always }, 500],
    ['start, work, throw, 500, work fails', { releaseWhen: always }, 500],
    ['start, refuse, 10 ms', wrapped(), 'released'],
    ['start, throw, 500', wrapped(), 500],
    ['start, refuse, 503', { ...wrapped(), isWatched: false }, 503],
    ['start, start beneath a wrapper, refuse, 503', wrapped(), 503],
    ['start, start beneath a wrapper, time out, 504', { ...wrapped(), releaseWhen: always }, 504],
    ['start, start beneath a wrapper, throw, 10 ms', { ...wrapped(), releaseWhen: always }, 'released'],
  ])('%s (%j) leaves %j', async (script, options, ending) => {
    const { play, inside } = begin(options);
    expect(await play(script)).toEqual([ending]);
    await advance();
    expect(vi.getTimerCount()).toBe(0);
    await advance(30_000);
    expect(inside.scope.live).toBe(false);
  });

  it.each([
    ['start, throw, 500', { 'x-should-retry': 'false' }],
    ['start, 500', {}],
  ])('%s advises %j', async (script, advice) => {
    const { play, headers } = begin();
    await play(script);
    expect(headers).toEqual(advice);
  });

  it('stops an Observable that its caller’s deadline cut off', async () => {
    const { play, handler } = begin();
    await play('start, cancel, leave');
    expect(handler.observed).toBe(false);
  });

  it('is found by its own watched handler, and passes failures on to its request', () => {
    const { run, inside, request } = begin();
    const onFailure = vi.spyOn(request, 'onFailure');
    noteFailure(inside.scope, new Failure('no', { kind: 'busy' }));
    expect([inside.found[0] === run, inside.found[1], onFailure.mock.calls.length]).toEqual([true, undefined, 1]);
    expect(begin({ isWatched: false }).inside.found[0]).toBeUndefined();
  });
});
