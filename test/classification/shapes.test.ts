import {
  BadGatewayException,
  BadRequestException,
  HttpException,
  RequestTimeoutException,
  ServiceUnavailableException,
} from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { BreakwaterConfigError, BulkheadFullError, CircuitOpenError, DeadlineExceededError } from 'nestjs-breakwater';
import { Readable } from 'node:stream';
import { TimeoutError } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { classify } from '../../lib/classify/classify.js';
import { connectionReset, httpError, refused } from '../support/errors.js';

const error = (fields: object, message = 'failed') => Object.assign(new Error(message), fields);
const coded = (...codes: string[]) => codes.map((code) => error({ code }));
const named = (...names: string[]) => names.map((name) => error({ name }));
const saying = (...messages: string[]) => messages.map((message) => new Error(message));
const grpc = (code: number, details = '', metadata = {}) => error({ code, details, metadata });
const prisma = (originalCode: string) =>
  error({ code: 'P2039', meta: { driverAdapterError: { cause: { originalCode } } } });
const aws = (name: string, httpStatusCode: number) => error({ name, $metadata: { httpStatusCode, attempts: 1 } });

const THROTTLING = `Throttling ThrottlingException RequestThrottled ThrottledException EC2ThrottledException SlowDown
  PriorRequestNotComplete RequestLimitExceeded BandwidthLimitExceeded ProvisionedThroughputExceededException
  TooManyRequestsException LimitExceededException TransactionInProgressException`.split(/\s+/);

const KINDS = {
  refused: [
    ...coded('ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT', 'CERT_HAS_EXPIRED'),
    ...coded('ERR_TLS_CERT_ALTNAME_INVALID', 'DEPTH_ZERO_SELF_SIGNED_CERT', 'UNABLE_TO_VERIFY_LEAF_SIGNATURE'),
    ...coded('53300', '57P03', '08001', '08004', 'P2024', 'P2037'),
    error({ errorCode: 'P1001' }),
    error({ code: 'ETIMEDOUT', syscall: 'connect' }),
    error({ code: 'EAI_FAIL', syscall: 'getaddrinfo' }),
    ...['lookup', 'connect', 'secureConnect'].map((event) => error({ name: 'TimeoutError', code: 'ETIMEDOUT', event })),
    error({ code: 'EHOSTUNREACH', cause: error({ syscall: 'connect' }) }),
    error({ code: 'ERR_HTTP2_STREAM_ERROR' }, 'Stream closed with error code NGHTTP2_REFUSED_STREAM'),
    ...saying('timeout expired', 'timeout exceeded when trying to connect', "Stream isn't writeable and more"),
    new Error('Connection terminated due to connection timeout', {
      cause: new Error('Connection terminated unexpectedly'),
    }),
    ...['LOADING', 'CLUSTERDOWN', 'TRYAGAIN', 'MASTERDOWN', 'READONLY', 'BUSY'].map((word) =>
      error({ name: 'ReplyError' }, `${word} x`),
    ),
    grpc(14, 'No connection established. Last error'),
    grpc(14, 'Name resolution failed for target'),
    new BadGatewayException('wrapped', { cause: refused() }),
    new TypeError('anything', { cause: refused() }),
    error({ driverError: refused() }),
    error({ original: refused() }),
    new AggregateError([refused(), httpError(429)]),
  ],
  busy: [
    ...THROTTLING.map((name) => aws(name, 400)),
    ...coded('SQLITE_BUSY'),
    error({ status: 400, headers: new Headers({ 'x-should-retry': 'true' }) }),
    grpc(8),
    grpc(10),
    error({ statusCode: 429, headers: {} }),
  ],
  conflict: [
    ...coded('40001', '40P01', '55P03', 'P2034', 'SQLITE_BUSY_SNAPSHOT'),
    error({ code: 'ER_LOCK_DEADLOCK', sqlState: '40001' }),
    prisma('40P01'),
  ],
  unavailable: [
    new ServiceUnavailableException(),
    new HttpException({ status: 404, headers: { 'retry-after': '1' } }, 503),
    aws('ServiceUnavailable', 503),
    grpc(14, 'overloaded'),
    error({ code: 14, details: 'no metadata' }),
    error({ code: 14, metadata: {} }),
    { status: 'error', statusCode: 503 },
    new AggregateError([refused(), httpError(503)]),
  ],
  unknown: [
    new HttpException('late', 408),
    ...saying('?', 'Connection terminated unexpectedly', 'Connection closed', 'Connection is closed.'),
    ...saying('Query read timeout', 'Command timed out'),
    ...coded(
      'EPIPE',
      'ETIMEDOUT',
      'EHOSTUNREACH',
      'UND_ERR_HEADERS_TIMEOUT',
      'UND_ERR_BODY_TIMEOUT',
      'ERR_HTTP2_STREAM_ERROR',
    ),
    ...coded('40003', '57014', '57P01', '08006', '53200', '58030', 'XX000', 'P1008', 'P1017', 'P2028', 'P2039'),
    ...named('MaxRetriesPerRequestError'),
    ...[1, 2, 4, 13, 15].map((code) => grpc(code)),
    ...['read ECONNRESET', 'write EPIPE', 'Connection dropped'].map((details) => grpc(14, details)),
    ...[0, 17].map((code) => grpc(code)),
    error({ code: 5 }),
    ...[500, 502, 504, 599].map((status) => httpError(status)),
    error({ status: 200 }),
    error({ status: '404' }),
    error({ code: 'ETIMEDOUT', event: 'response' }),
    error({ code: 'ECONNREFUSED', $metadata: { attempts: 2 } }),
    error({ code: 'ECONNREFUSED', request: { retryCount: 1 } }),
    error({ status: 429, headers: {}, redirected: true }),
    error({ status: 'error' }),
    new TimeoutError(),
    new DeadlineExceededError('x'),
    error({ name: 'AbortError', cause: new DeadlineExceededError('x') }),
    new RequestTimeoutException(),
    new BadGatewayException('wrapped', { cause: new TypeError('bug') }),
    new TypeError('fetch failed'),
    new TypeError('terminated'),
    new AggregateError([refused(), connectionReset()]),
    new AggregateError([httpError(503), new Error('?')]),
    new AggregateError([]),
    { status: 'error', message: 'Internal server error' },
    { message: 'TypeError: fetch failed', code: '' },
    'text',
    undefined,
    null,
    42,
  ],
  answered: [
    new BadRequestException('mapped', { cause: refused() }),
    ...[304, 400, 409, 422, 499].map((status) => httpError(status)),
    aws('ConditionalCheckFailedException', 400),
    ...coded('23505', '22P02', '42P01', 'P0001', 'P2002', 'P2025', 'SQLITE_CONSTRAINT_UNIQUE'),
    prisma('23503'),
    ...named('ValidationError', 'PrismaClientValidationError', 'EntityNotFoundError', 'SequelizeUniqueConstraintError'),
    ...named('ReplyError', 'ValiError'),
    z.string().safeParse(1).error,
    ...saying('E11000 duplicate key error'),
    ...[3, 5, 7, 16].map((code) => grpc(code)),
    { status: 'error', message: 'Out of stock' },
    { reason: 'any RpcException payload' },
    new RpcException('no'),
    'There is no matching message handler defined in the remote service.',
    new AggregateError([connectionReset(), httpError(404)]),
  ],
  bug: [
    ...[TypeError, ReferenceError, RangeError, SyntaxError, URIError].map((Class) => new Class('oops')),
    ...coded('ERR_ASSERTION'),
    new BreakwaterConfigError('here', 'wrong'),
    new Error('wrapped', { cause: new TypeError('oops') }),
    new AggregateError([new CircuitOpenError('x'), new TypeError('oops')]),
  ],
  local: [new CircuitOpenError('x'), new Error('wrapped', { cause: new BulkheadFullError('x') })],
  cancelled: [
    grpc(1, 'Cancelled on client'),
    AbortSignal.abort().reason,
    error({ name: 'AbortError', cause: new Error('mine') }),
  ],
};

describe.each(Object.entries(KINDS))('%s', (kind, errors) => {
  it.each(errors.map((thrown) => [thrown]))('case %#: %s', (thrown) => {
    expect(classify(thrown).kind).toBe(kind);
  });
});

describe('what a dependency says about retrying', () => {
  it.each([
    [httpError(500, { 'Stripe-Should-Retry': 'false' }), { final: true }],
    [httpError(500, { 'x-should-retry': 'maybe' }), { kind: 'unknown', final: false }],
    [httpError(429, { 'retry-after-ms': '150', 'retry-after': '9' }), { retryAfterMs: 150 }],
    [
      error({ $metadata: { httpStatusCode: 503 }, $response: { headers: { 'x-amz-retry-after': '20' } } }),
      { retryAfterMs: 20 },
    ],
    [httpError(429, { 'x-deadline-expired': 'true' }), { outOfTime: false }],
    [httpError(500, { 'x-deadline-expired': 'true' }), { outOfTime: true }],
    [httpError(504, { 'x-deadline-expired': 'true', 'x-deadline-owner': 'service' }), { outOfTime: false }],
    [grpc(14, '', { 'grpc-retry-pushback-ms': ['250'] }), { retryAfterMs: 250, final: false }],
    [grpc(14, '', { 'grpc-retry-pushback-ms': ['-1'] }), { final: true }],
    [grpc(14, '', { 'grpc-retry-pushback-ms': ['soon'] }), { final: true }],
    [grpc(14, '', { 'retry-after': ['1'] }), { retryAfterMs: 1000, final: false }],
    [new CircuitOpenError('x'), { final: true }],
    [new AggregateError([httpError(500), httpError(503, { 'x-should-retry': 'false' })]), { final: true }],
    [new AggregateError([httpError(500), httpError(503)]), { final: false }],
  ])('case %#', (thrown, expected) => {
    expect(classify(thrown)).toMatchObject(expected);
  });
});

describe('the request that an error describes', () => {
  const sent = (method: string, more = {}) => error({ code: 'ECONNRESET', config: { method, ...more } });

  it.each([
    ...['get', 'HEAD', 'OPTIONS', 'TRACE', 'QUERY', 'PUT', 'DELETE'].map((verb) => [sent(verb), true, false] as const),
    [sent('PATCH'), false, false],
    [sent('POST', { headers: { 'Idempotency-Key': 'k' } }), false, true],
    [sent('POST', { headers: { 'Idempotency-Key': ' ' } }), false, false],
    [sent('PUT', { data: Readable.from([]) }), false, false],
    [sent('PUT', { body: Readable.from([]) }), false, false],
    [error({ request: { method: 'GET' } }), true, false],
    [new AggregateError([sent('GET'), sent('POST')]), false, false],
    [new AggregateError([sent('GET'), sent('POST', { headers: { 'idempotency-key': 'k' } })]), true, false],
  ])('case %#', (thrown, idempotent, keyed) => {
    expect(classify(thrown)).toMatchObject({
      kind: 'unknown',
      described: { idempotent, key: keyed ? 'k' : undefined },
    });
  });

  it('is not known when one of several failures has none', () => {
    expect(classify(new AggregateError([sent('GET'), connectionReset()])).described).toBeUndefined();
  });

  it('stays refused after a redirect if it is idempotent', () => {
    expect(
      classify(error({ code: 'ECONNREFUSED', config: { method: 'get' }, request: { _isRedirect: true } })).kind,
    ).toBe('refused');
  });
});

describe('a hostile error says nothing', () => {
  it('with a cycle of causes, or of members', () => {
    const loop: any = new Error('loop');
    const group = new AggregateError([]);
    group.errors.push(group, group, group);
    expect([classify((loop.cause = loop)).kind, classify(group).kind]).toEqual(['unknown', 'unknown']);
  });

  it('with getters that throw', () => {
    expect(classify(new Proxy({}, { get: () => JSON.parse('{') })).kind).toBe('unknown');
  });
});
