import { EventEmitter } from 'node:events';
import { CircuitOpenError, currentCall, outboundHeaders, withCallContext } from 'nestjs-breakwater';
import { describe, expect, it, vi } from 'vitest';
import { Failure } from '../../lib/core/outcome.js';
import { Runtime } from '../../lib/core/runtime.js';
import { activeScope, scopeStorage } from '../../lib/core/storage.js';
import { knownLog } from '../../lib/effects/log.js';
import { InboundGate } from '../../lib/transports/inbound/gate.js';
import { receiveHttp } from '../../lib/transports/inbound/http.js';
import { signalFor } from '../../lib/transports/outbound/exchange.js';
import { subject } from '../support/subject.js';
import { advance, fakeClock, settle, times } from '../support/time.js';
import { scriptedWire } from './scripted-wire.js';

function receive(settings = {}, headers = {}, maxListeners = 10) {
  const sent: Record<string, string> = {};
  const writeHead = vi.fn();
  const response = Object.assign(new EventEmitter().setMaxListeners(maxListeners), {
    writableEnded: false,
    headersSent: false,
    hasHeader: (name: string) => name in sent,
    setHeader: (name: string, value: string) => (sent[name] = value),
    writeHead,
  });
  let scope: any;
  const use = (middleware: any) => middleware({ method: 'GET', headers }, response, () => (scope = activeScope()));
  receiveHttp({ getType: () => 'express', use } as any, new InboundGate(settings, new Runtime()));
  const inside = <T>(work: () => T) => scopeStorage.run(scope, work);
  return { scope, response, sent, writeHead, inside };
}

describe('the scope of an HTTP request', () => {
  it('makes room for its own listener, unless there is no limit', () => {
    expect([10, 0].map((max) => receive({}, {}, max).response.getMaxListeners())).toEqual([11, 0]);
  });

  it('ends with its response, and so does its deadline', () => {
    fakeClock();
    const { scope, response } = receive(
      { trustDeadline: true, cancelOnDisconnect: true },
      { 'x-request-timeout-ms': '50' },
    );
    response.writableEnded = true;
    response.emit('close');
    expect([scope.live, scope.cancellation, vi.getTimerCount()]).toEqual([false, undefined, 0]);
  });

  it('lasts past its response while a handler runs, without being cancelled', () => {
    const { scope, response } = receive({ cancelOnDisconnect: true });
    scope.runningHandlers = 1;
    response.writableEnded = true;
    response.emit('close');
    expect([scope.live, scope.cancellation]).toEqual([true, undefined]);
  });

  it.each([false, true])(
    'outlasts a client that hangs up, until its handlers are done (cancelled: %s)',
    (cancelOnDisconnect) => {
      const { scope, response } = receive({ cancelOnDisconnect });
      scope.onHandlersDone();
      response.emit('close');
      expect([scope.live, scope.cancellation?.outcome.kind]).toEqual([
        true,
        cancelOnDisconnect ? 'cancelled' : undefined,
      ]);
      scope.onHandlersDone();
      expect(scope.live).toBe(false);
    },
  );

  it.each([
    [false, { 'retry-after': 'mine', 'x-should-retry': 'false' }],
    [true, { 'retry-after': 'mine' }],
  ])('adds its advice beside the handler’s own, unless the head has gone (%s)', (headersSent, headers) => {
    const { scope, response, sent, writeHead } = receive();
    scope.forbidRetry();
    const advising = response.writeHead;
    scope.onFailure(new Failure(new CircuitOpenError('dep'), { kind: 'local' }));
    response.setHeader('retry-after', 'mine');
    Object.assign(response, { headersSent }).writeHead(503, 'Busy');
    expect([sent, writeHead.mock.calls, response.writeHead]).toEqual([headers, [[503, 'Busy']], advising]);
  });

  it('is a call only if it can be cancelled or is a retry, whose number is not passed on', () => {
    const retry = receive({}, { 'x-request-attempt': '7' });
    expect([receive().inside(currentCall), retry.inside(currentCall)?.attempt]).toEqual([undefined, 7]);
    expect([retry.inside(outboundHeaders), retry.inside(() => withCallContext({}, outboundHeaders))]).toEqual([
      {},
      { 'x-request-attempt': '2' },
    ]);
  });

  it('gives its requests a signal only if it can be cancelled', () => {
    const [plain, cancellable] = [receive(), receive({ cancelOnDisconnect: true })];
    const signal = signalFor(cancellable.scope, undefined);
    cancellable.response.emit('close');
    expect([signalFor(plain.scope, undefined), signal?.aborted]).toEqual([undefined, true]);
  });

  it('notes its writes, and not its reads', () => {
    const { scope, inside } = receive();
    const { send } = scriptedWire();
    expect([
      inside(() => send('GET').sent),
      inside(() => send('POST').sent.keyed),
      knownLog(scope)?.writes.count,
    ]).toEqual([undefined, false, 1]);
  });
});

describe('the key of a nested call', () => {
  async function keys() {
    const { registry } = await subject('execute', {});
    const run = (
      name: string,
      idempotencyKey: any,
      work: () => unknown = () => currentCall()!.idempotencyKey,
    ): Promise<any> => registry.execute(name, async () => work(), { retry: { idempotencyKey } });
    return run;
  }

  it('follows from the nearest key of the user’s own, whatever is around that', async () => {
    const run = await keys();
    const under = (key: string) =>
      run(
        'middle',
        () => key,
        () => run('inner', true),
      );
    const alone = await under('a');
    const others = [
      await run('outer', true, () => under('a')),
      await withCallContext({ idempotencyKey: 'job' }, () => under('a')),
    ];
    expect([...others, (await under('b')) === alone]).toEqual([alone, alone, false]);
  });

  it('differs by job, by dependency and by its place in the job', async () => {
    const run = await keys();
    const job = (idempotencyKey: string) =>
      withCallContext({ idempotencyKey }, () => Promise.all(['a', 'a', 'b'].map((name) => run(name, true))));
    const [first, again, other] = [await job('1'), await job('1'), await job('2')];
    expect([again, new Set([...first, ...other]).size]).toEqual([first, 6]);
  });

  it('is that of its caller, if it has none, on each attempt', async () => {
    const { registry } = await subject('execute', {});
    const seen: unknown[] = [];
    const inner = () => registry.execute('inner', ({ idempotencyKey }) => Promise.resolve(seen.push(idempotencyKey)));
    const outer = () => inner().then(() => Promise.reject(new Error('unknown')));
    await settle(registry.execute('outer', outer, { retry: { idempotencyKey: () => 7n, idempotent: true } }));
    expect(seen).toEqual(times(3, () => '7'));
  });
});

it('a generator in a context is closed inside it when its reader stops, which ends the context', async () => {
  fakeClock();
  const closedIn = vi.fn();
  const stream = withCallContext({ attempt: 2, timeoutMs: 100 }, async function* () {
    try {
      yield 1;
    } finally {
      closedIn(currentCall()?.attempt);
    }
  });
  await stream.next();
  await stream.return();
  await advance();
  expect([closedIn.mock.calls, vi.getTimerCount()]).toEqual([[[2]], 0]);
});

it.each([
  [false, 0],
  [true, 1],
])('a write that fails with a bug, after its head has left (%s), counts as %i', (hasLeft, writes) => {
  withCallContext({}, () => {
    const { sent, fail } = scriptedWire().send('POST');
    if (!hasLeft) sent.sentAt = undefined;
    fail(new TypeError());
    expect(knownLog(activeScope())?.writes.count).toBe(writes);
  });
});

describe('a request that an adapter announced', () => {
  it.each([
    ['POST', '/', true, true],
    ['POST', '/', false, false],
    ['POST', '/other', true, false],
    ['PATCH', '/', true, false],
  ])('is the %s %s that the wire shows (with its key: %s): %s', (verb, path, hasKey, isSame) => {
    withCallContext({ idempotencyKey: 'k' }, () => {
      const { announce, send } = scriptedWire();
      const { exchange, key } = announce('a');
      const shown = times(2, () => send(verb, path, hasKey ? key : undefined).sent === exchange.request);
      expect(shown).toEqual([isSame, false]);
    });
  });

  it('is not matched once it has ended', () => {
    withCallContext({}, () => {
      const { announce, send } = scriptedWire();
      const [first, second] = times(2, () => announce('a').exchange);
      times(2, () => first!.succeed());
      expect(send('POST').sent === second!.request).toBe(true);
    });
  });

  it.each([
    [429, undefined, 1],
    [429, 'unknown', 1],
    [429, 'busy', 0],
    [500, 'busy', 1],
  ] as const)('that the wire saw get %i, and its client %s, counts as %i writes', (status, kind, writes) => {
    withCallContext({}, () => {
      const { announce, send } = scriptedWire();
      const { exchange } = announce('a');
      send('POST').answer(status);
      if (kind) exchange.fail({}, { kind });
      else exchange.succeed();
      expect(knownLog(activeScope())?.writes.count).toBe(writes);
    });
  });
});
