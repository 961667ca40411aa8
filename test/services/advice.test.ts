import { Metadata } from '@grpc/grpc-js';
import { NotFoundException } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { CircuitOpenError, DeadlineExceededError } from 'nestjs-breakwater';
import { Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { Failure } from '../../lib/core/outcome.js';
import { Runtime } from '../../lib/core/runtime.js';
import { InboundGate } from '../../lib/transports/inbound/gate.js';
import { grpcReply, messageReply } from '../../lib/transports/inbound/rpc-reply.js';
import { RpcScope } from '../../lib/transports/inbound/rpc-scope.js';
import { runHandler } from '../../lib/transports/inbound/run-handler.js';
import { logs, ourLogs } from '../support/logs.js';
import { advance, fakeClock } from '../support/time.js';

function after(error: unknown, outcome = {}) {
  const scope = new RpcScope();
  scope.onFailure(new Failure(error, { kind: 'unknown', ...outcome }));
  return scope;
}
const expired = (source: string) => ({ expired: { source } });
const NO_RETRY = { 'x-should-retry': 'false' };

it.each([
  [499, { final: true }, {}],
  [429, { final: true, ...expired('caller') }, NO_RETRY],
  [500, expired('caller'), { 'x-deadline-expired': 'true' }],
  [504, expired('declared'), { 'x-deadline-expired': 'true', 'x-deadline-owner': 'service' }],
  [503, {}, { 'retry-after': '3' }],
])('a response of %i after %j advises its caller', (status, outcome, headers) => {
  expect(after(new CircuitOpenError('dep', 2001), outcome).adviceFor(status)).toEqual(headers);
});

describe('the reply to an RPC that failed', () => {
  const HIDDEN = { status: 'error', message: 'Internal server error' };
  const final = () => after(new Error(), { final: true });
  function overGrpc(error: unknown, scope = final()) {
    const { metadata, ...reply }: any = grpcReply(error, scope, new Metadata());
    return [reply, metadata.getMap()];
  }
  const PUSHBACK = { 'grpc-retry-pushback-ms': '-1' };

  it('is left to Nest if there is nothing to add', () => {
    const replies = [
      grpcReply(new Error(), new RpcScope(), new Metadata()),
      messageReply(new Error(), new RpcScope()),
      messageReply(new NotFoundException(), final()),
      messageReply(new RpcException('no'), final()),
    ];
    expect(replies).toEqual([undefined, undefined, undefined, undefined]);
  });

  it.each([
    [new RpcException('no'), { status: 'error', message: 'no' }, 0],
    [new RpcException({ code: 5 }), { code: 5 }, 0],
    [new RpcException(new Error('secret')), HIDDEN, 1],
    [new Error('secret'), HIDDEN, 1],
    [null, HIDDEN, 1],
    [new DeadlineExceededError('secret'), { code: 4, message: 'Deadline exceeded' }, 0],
  ])('keeps the application’s answer over gRPC, and logs what it hides, case %#', (error, reply, lines) => {
    expect([...overGrpc(error), logs.length]).toEqual([reply, PUSHBACK, lines]);
  });

  it('adds to the application’s own metadata', () => {
    const metadata = new Metadata();
    metadata.set('mine', '1');
    expect(overGrpc(new RpcException({ metadata }), after(null, expired('caller')))[1]).toEqual({
      mine: '1',
      'x-deadline-expired': 'true',
    });
  });

  it('carries a status and headers to a ClientProxy', () => {
    expect(messageReply('secret', final())).toEqual({ ...HIDDEN, statusCode: 500, headers: NO_RETRY });
  });
});

describe('what a caller asks', () => {
  function admit(settings: object, arrival: object) {
    fakeClock();
    const scope = new RpcScope();
    const gate = new InboundGate(settings, new Runtime());
    const endsOnDisconnect = gate.admit(scope, {
      request: 'r',
      attempt: 1,
      timeoutMs: 50,
      hasReadVerb: false,
      ...arrival,
    });
    return { scope, gate, granted: [scope.limit?.ms, endsOnDisconnect, scope.cancellable] };
  }
  const READ = { hasReadVerb: true };

  it.each([
    [{}, READ, [undefined, false, false]],
    [{ trustDeadline: true }, READ, [50, false, true]],
    [{ trustDeadline: true }, { ...READ, timeoutMs: Infinity }, [undefined, false, false]],
    [{ trustDeadline: true }, {}, [undefined, false, false]],
    [{ trustDeadline: true }, { timeoutMs: 0 }, [0, false, true]],
    [{ trustDeadline: true, cancelWrites: true }, {}, [50, false, true]],
    [{ trustDeadline: () => false, cancelOnDisconnect: true }, READ, [undefined, true, true]],
    [{ cancelOnDisconnect: true, isRead: () => false }, {}, [undefined, false, false]],
    [{ cancelOnDisconnect: true, isRead: (request: string) => request === 'r' }, {}, [undefined, true, true]],
  ])('is obeyed as far as the settings allow, case %#', (settings, arrival, granted) => {
    expect(admit(settings, arrival).granted).toEqual(granted);
  });

  it.each(['trustDeadline', 'isRead'])('is not obeyed if %s throws', (name) => {
    expect(admit({ trustDeadline: true, [name]: () => JSON.parse('{') }, {}).scope.cancellable).toBe(false);
    expect(ourLogs()).toEqual([`${name} failed and is being ignored.`]);
  });

  describe('while its handler runs', () => {
    function handling(handler: () => unknown) {
      const { scope } = admit({ trustDeadline: true }, READ);
      const [result, error] = [new Subject(), vi.fn()];
      const context: any = { getHandler: () => handler };
      const subscription = runHandler(scope, context, { handle: () => result }).subscribe({ error });
      return { scope, result, error, subscription };
    }

    it.each(['next', 'error', 'complete'] as const)('lasts until an async handler ends by %s', async (end) => {
      const { scope, result, error } = handling(async () => undefined);
      await advance(51);
      expect([error.mock.calls[0]![0].limit, scope.live]).toEqual(['the caller’s deadline of 50 ms', true]);
      result[end]('late');
      expect([scope.live, result.observed]).toEqual([false, false]);
    });

    it.each([
      [() => undefined, false],
      [async () => undefined, true],
    ])('ends with a subscriber that leaves a stream, case %#', (handler, hasEmitted) => {
      const { scope, result, subscription } = handling(handler);
      if (hasEmitted) result.next(1);
      expect(result.observed).toBe(true);
      subscription.unsubscribe();
      expect([scope.live, result.observed]).toEqual([false, false]);
    });

    it('keeps the deadline of a caller that left, to stop the work that goes on', async () => {
      const { scope, subscription } = handling(() => undefined);
      scope.callerLeft = true;
      subscription.unsubscribe();
      const { signal, live } = scope;
      await advance(50);
      expect([live, signal.aborted, scope.live]).toEqual([true, true, false]);
    });

    it('is not over at its deadline if the handler of a caller that left goes on', async () => {
      const { scope } = handling(async () => undefined);
      scope.callerLeft = true;
      await advance(51);
      expect(scope.live).toBe(true);
    });
  });
});
