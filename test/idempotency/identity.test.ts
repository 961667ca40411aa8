import { TLSSocket } from 'node:tls';
import { describe, expect, it } from 'vitest';
import { callerOf } from '../../lib/idempotency/caller.js';
import { actsFor, credentialsOf, hostsOf } from '../../lib/idempotency/credentials.js';
import { describeUser } from '../../lib/idempotency/describe-user.js';
import { digest } from '../../lib/idempotency/digest.js';
import { afterTest } from '../support/cleanup.js';
import { times } from '../support/time.js';

const words = (text: string) => text.trim().split(/\s+/);
const requestWith = (headers: object, more = {}): any => ({ method: 'POST', headers, ...more });
const namesIn = (pick: typeof actsFor, names: string[]) =>
  pick(requestWith(Object.fromEntries(names.map((name) => [name, 'v'])))).map(([name]) => name);
const jwt = (claims: object) => `eyJhbGci.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.c2ln`;

describe('the headers of a caller that has no user', () => {
  const WHOLE = words(`accept accept-encoding accept-language accept-charset content-type content-md5 host te connection
    date pragma user-agent referer origin dnt via forwarded x-forwarded-proto x-original-forwarded-host x-scheme x-host
    x-original-host fly-region fastly-ff x-railway-edge postman-token sw8 baggage b3 sentry-trace cf-ray x-varnish
    sec-gpc sec-purpose`);
  const STARTS = words(`:path if-match sec-ch-ua sec-fetch-mode upgrade upgrade-insecure-requests x-envoy-attempt-count
    x-envoy-peer-metadata cloudfront-viewer-city cf-ipcountry cf-visitor x-vercel-ip-city x-b3-sampled x-datadog-tags
    amz-sdk-request`);
  const ENDS =
    words(`real-ip x-real-ip x-clientip cf-connecting-ipv6 x-remote-port x-proxied-for request-id x-request-id
    x-correlationid attempt x-attempts x-retry x-retry-count x-timeout x-timeout-ms nonce x-queue-start x_request_id`);

  it('are left out if they say nothing of who is calling', () => {
    const names = [...WHOLE, ...STARTS, ...ENDS, 'traceparent', 'w3ctracestate', 'x-idempotency-token'];
    expect(namesIn(credentialsOf, names)).toEqual([]);
  });

  it('count if they only resemble such a header', () => {
    const names = [
      ...[...WHOLE, ...STARTS, 'real-ip', 'request-id', 'attempt', 'nonce'].map((name) => `my${name}`),
      ...[...WHOLE, ...ENDS, 'traceparent'].map((name) => `${name}-secret`),
    ];
    expect(namesIn(credentialsOf, names)).toEqual(names.toSorted());
  });

  it('hold cookies in any order', () => {
    expect(credentialsOf(requestWith({ cookie: 'b=2;  a=1', authorization: 'x' }))).toEqual([
      ['authorization', 'x'],
      ['cookie', ['a=1', 'b=2']],
    ]);
  });
});

describe('the headers of a known user', () => {
  it('count if they say whom the request is for', () => {
    const names =
      words(`tenant x-tenant-id x-account org x-org x-org-slug x-orgid x-organisation x-organization workspace
      x-team x-on-behalf-of x-impersonate apikey x-api-key x-forwarded-prefix user x-user x-user-id x-userid x-app-key
      x-client-name x_tenant_id x-session-tenant`);
    expect(namesIn(actsFor, names)).toEqual(names.toSorted());
  });

  it('do not count otherwise, or if a new token changes them', () => {
    const names = words(`subtenant x-organic steam x-api-key-hint my-x-forwarded-prefix x-forwarded-prefixes superuser
      x-user-locale x-tenant-token x-account-jwt x-shop-session x-tenant-request-id authorization`);
    expect(namesIn(actsFor, names)).toEqual([]);
  });
});

it('hosts are compared without their case and their port', () => {
  const headers = {
    ':authority': 'Shop.test:8443',
    forwarded: 'for=1.2.3.4;Host="a.test:80";proto=https',
    'x-forwarded-host': 'b.test',
    'x-original-host': '[::1]:3000',
    'x-host': 'd.test',
    origin: 'https://e.test:1',
  };
  expect(hostsOf(requestWith(headers))).toEqual(['shop.test', 'a.test', 'b.test', '[::1]', 'd.test', 'https://e.test']);
  expect(hostsOf(requestWith({ host: 'a', forwarded: 'host=b,host=c' }))).toEqual(['a', 'b', '', '', '', '']);
});

describe('the name of a caller', () => {
  const nameOf = async (more: object) => (await callerOf(requestWith({}, more), undefined, 'here')).name;
  const entity: any = { name: 'Ann', uid: 7 };
  entity.self = entity;

  it('is the first id that its user has', async () => {
    const fields = ['sub', 'userId', 'user_id', 'uid', 'id', '_id', 'username', 'email'];
    for (const [at, field] of fields.entries()) {
      const user = Object.fromEntries(fields.slice(at).map((name) => [name, name]));
      expect(await nameOf({ user })).toEqual(['user', field]);
    }
  });

  it.each([
    [{ user: 'ann' }, 'ann'],
    [{ user: 0 }, '0'],
    [{ user: { id: 7n } }, '7'],
    [{ user: { id: { id: 7n, seen: 1 } } }, '7'],
    [{ user: { id: { value: 7n } } }, { value: '7' }],
    [{ user: { sub: '', uid: {}, id: NaN, email: 'a@b' } }, 'a@b'],
    [{ user: { id: entity } }, '7'],
    [{ raw: { user: 'raw' }, auth: 'auth' }, 'raw'],
    [{ auth: { payload: { sub: 'inner' }, sub: 'outer' } }, 'inner'],
    [{ auth: { sub: 'outer' } }, 'outer'],
  ])('case %#', async (request, id) => expect(await nameOf(request)).toEqual(['user', id]));

  it.each([[undefined], [''], [{ role: 'admin' }], [jwt({ sub: 1 })]])('is missing for %j', async (user) => {
    expect(await nameOf({ user })).toEqual(['anonymous']);
  });

  it('comes from the scope, which must give one', async () => {
    const scoped = (name: any) => callerOf(requestWith({}), () => name, 'Shop.pay');
    expect(await scoped(7)).toEqual({ name: ['scope', '7'], proof: null, basis: 'the scope' });
    await expect(scoped({ a: { secret: 1 } })).rejects.toThrow('Shop.pay: scope gave { a: [Object] }. Return a string');
  });
});

it('the log is told what callers were compared by, within bounds', async () => {
  const basisOf = async (headers: object, user?: unknown) =>
    (await callerOf(requestWith(headers, { user }), undefined, 'here')).basis;
  expect(await basisOf({ cookie: 'a', 'x-tenant': 'b' }, { id: 1 })).toBe('request.user, the host, "x-tenant"');
  expect(await basisOf({ ['x'.repeat(99)]: 'a' })).toBe(`the host, "${'x'.repeat(60)}"`);
  expect((await basisOf(Object.fromEntries(times(30, (n) => [`h${n}`, 'v'])))).split(', ')).toHaveLength(21);
  expect(await basisOf({}, { can: () => true })).toMatch(/^request.user, which has a private field/);
});

describe('a user', () => {
  const nested = (depth: number): unknown => (depth === 0 ? 1 : [nested(depth - 1)]);
  class Row {
    constructor(fields: object) {
      Object.assign(this, fields);
    }
  }

  // Records hold a hash of this, so a change would refuse the repeats that span a deploy.
  it('is described in the same way by every release', () => {
    const user: any = { b: new URL('https://a.test'), a: [1, '1', null], c: Buffer.from('hi'), d: jwt({ s: true }) };
    user.e = user;
    expect(describeUser(user)).toEqual([
      'object',
      '',
      [
        ['a', ['list', ['number 1', 'string 1', 'object null']]],
        ['b', ['url', 'https://a.test/']],
        ['c', ['bytes', '6869']],
        ['d', ['token', ['object', '', [['s', 'boolean true']]]]],
        ['e', ['cycle', 0]],
      ],
    ]);
  });

  it.each([
    [{ id: 1, iat: 1, exp: 1, rh: 1, gone: undefined }, { id: 1 }],
    [`Bearer ${jwt({ sub: 1, iat: 1 })}`, jwt({ sub: 1, iat: 2 })],
    [new Date(0), '1970-01-01T00:00:00.000Z'],
    [{ toHexString: () => 'ab' }, 'ab'],
    [{ id: 1, constructor: Row }, { id: 1 }],
    [new Set([1]), [1]],
    [new Map([[1, 2]]), [[1, 2]]],
    [Object.create({ role: 'admin' }), { role: 'admin' }],
    [Object.assign(Object.create(null), { id: 1 }), { id: 1 }],
    [new Row({ _doc: { id: 1 }, $__: () => 1, __v: 1 }), new Row({ _doc: { id: 1 } })],
    [new Row({ dataValues: { id: 1 }, _options: () => 1, uniqno: 1 }), new Row({ dataValues: { id: 1 } })],
  ])('is the same in another form, case %#', (one, other) => {
    expect(describeUser(one)).toBeDefined();
    expect(describeUser(one)).toEqual(describeUser(other));
  });

  it.each([
    ...['expert', 'fiat'].map((name) => [{ [name]: 1 }, { [name]: 2 }]),
    ...['$locals', '$$populatedVirtuals', 'role', 'a$', 'my_options', '_optionsSeen'].map((name) =>
      [1, 2].map((value) => new Row({ _doc: {}, [name]: value })),
    ),
    [1, 2].map((value) => ({ _doc: {}, $role: value })),
    [1, 2].map((iat) => `my ${jwt({ iat })}`),
    [1, 2].map((iat) => `${jwt({ iat })} mine`),
    ['eyJa.eyJa.a', 'eyJa.eyJb.a'],
    [new Row({ id: 1 }), { id: 1 }],
    [new Row({}), {}],
  ])('differs from another, case %#', (one, other) => {
    expect([describeUser(one), describeUser(other)]).not.toContain(undefined);
    expect(describeUser(one)).not.toEqual(describeUser(other));
  });

  it.each([[Symbol()], [Promise.resolve()], [new WeakMap()], [nested(33)], [times(10_000, () => 1)]])(
    'cannot be compared if it holds case %#',
    (user) => expect(describeUser(user)).toBeUndefined(),
  );

  it('can be compared up to the limits of depth and size', () => {
    expect([nested(32), times(9999, () => 1)].map(describeUser)).not.toContain(undefined);
  });

  it.each([
    ['this.#a', true],
    ['_role.set(this, 1)', true],
    ['_role.set(\n  this , 1)', true],
    ['__privateAdd(this, _role)', true],
    ['_classPrivateFieldInitSpec(\n this, _role)', true],
    ['roles.set(thistle, 1)', false],
    ['this.role', false],
  ])('whose class says %j hides state: %s', (source, isHidden) => {
    const constructor = { name: 'User', toString: () => source };
    expect(describeUser(Object.assign(Object.create({ constructor }), { id: 1 })) === undefined).toBe(isHidden);
  });
});

it('a digest ignores the order of keys, and not that of a list', () => {
  expect(digest({ b: 1n, a: [2, 1], c: null })).toBe(digest({ a: [2, 1], c: null, b: '1' }));
  expect(new Set([digest([1, 2]), digest([2, 1]), digest({ 0: 1, 1: 2 })]).size).toBe(3);
});

it.each([
  [{ fingerprint256: 'AB' }, [['client certificate', 'AB']]],
  [undefined, []],
])('a caller over TLS is compared by its certificate, if it has one, case %#', (certificate, credentials) => {
  const socket = Object.assign(Object.create(TLSSocket.prototype), { getPeerX509Certificate: () => certificate });
  expect(credentialsOf({ method: 'POST', headers: {}, socket })).toEqual(credentials);
});

it('a digest follows JSON, refuses a cycle, and sees a member named __proto__', () => {
  const [shared, cycle] = [{}, [] as unknown[]];
  cycle.push(cycle);
  const named = { toJSON: (key: unknown) => key };
  expect(digest({ a: named, b: [named], c: () => 1, d: [shared, shared] })).toBe(
    digest({ a: 'a', b: ['0'], d: [{}, {}] }),
  );
  expect(() => digest(cycle)).toThrow('The value is circular');
  expect(digest(JSON.parse('{"__proto__":1}'))).not.toBe(digest(JSON.parse('{"__proto__":2}')));
});

it('a digest obeys the toJSON that an application has given to bigints', () => {
  const toJSON = function (this: bigint) {
    return Number(this);
  };
  Object.assign(BigInt.prototype, { toJSON });
  afterTest(() => Reflect.deleteProperty(BigInt.prototype, 'toJSON'));
  expect(digest(7n)).toBe(digest(7));
});
