import { request as send } from 'node:http';
import { json } from 'node:stream/consumers';
import { Controller, Post, UseGuards } from '@nestjs/common';
import mongoose from 'mongoose';
import { Idempotent } from 'nestjs-breakwater';
import { DataTypes, Sequelize } from 'sequelize';
import { describe, expect, it } from 'vitest';
import { PLATFORMS, serve } from '../support/app.js';
import { ourLogs } from '../support/logs.js';
import { login, loginGuard, SETUPS, starter } from './support.js';

type Headers = Record<string, string>;
type Sender = (n: string) => Headers;

function receipts(guard: object) {
  let runs = 0;
  @Controller()
  class Receipts {
    @Post() @UseGuards(guard as any) @Idempotent() create() {
      return { run: ++runs };
    }
  }
  return Receipts;
}

/** What becomes of each request with one key. `fetch` would not send a Host of our choice. */
async function fates(url: string, key: string, callers: Headers[]) {
  const all: string[] = [];
  for (const headers of callers) {
    const response = await new Promise<any>((resolve, reject) =>
      send(url, { method: 'POST', headers: { 'idempotency-key': key, ...headers } }, resolve)
        .on('error', reject)
        .end(),
    );
    const { code }: any = await json(response);
    const isRefused = response.statusCode === 422 && code === 'IDEMPOTENCY_CALLER_MISMATCH';
    all.push(isRefused ? 'refused' : (code ?? (response.headers['idempotent-replayed'] ? 'replayed' : 'ran')));
  }
  return all;
}

const jwt = (claims: object) =>
  [{ alg: 'HS256' }, claims, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');

const IN_DOUBT: Sender[] = [
  (n) => ({ cookie: `_gateway_session=${n}` }),
  (n) => (n === '1' ? { cookie: '_gateway_session=alice' } : ({} as Headers)),
  (n) => ({ cookie: `login=${n}`, 'x-api-key': 'shared' }),
  (n) => ({ cookie: `sid=bob; __stripe_sid=${n}` }),
  (n) => ({ cookie: `sid=bob; _dd_s=${n}` }),
  (n) => ({ authorization: `Bearer ${n}` }),
  (n) => ({ 'x-oddly-named': n }),
  (n) => ({ 'x-hub-signature': n }),
  (n) => ({ 'x-forwarded-user': n }),
  (n) => ({ host: `${n}.shop.test` }),
  (n) => login({ id: 1 }, { host: `${n}.shop.test` }),
  (n) => login({ id: 1 }, { 'x-forwarded-host': `${n}.shop.test` }),
  (n) => login({ id: 1 }, { 'x-tenant-id': n }),
  ...[
    'origin',
    'x-original-host',
    'x-tenant-code',
    'tenant_id',
    'x-org-uuid',
    'x-realm',
    'x-auth-user',
    'x-api-key',
  ].map((name) => (n: string) => login({ id: 1 }, { [name]: n })),
  ...['origin', 'sec-username', 'content-api-key', 'accept-profile'].map((name) => (n: string) => ({ [name]: n })),
  (n) => login({ id: 1, token: jwt({ tenant: n }) }),
  (n) => login({ id: 1, token: `opaque ${n}` }),
  (n) => login(jwt({ sub: 'ann', iat: n }), { authorization: n }),
  (n) => login({ userId: { _id: 1, balance: n } }),
  // A guard that lets guests in, and a token that expires or a guest who signs in.
  (n) => (n === '1' ? login({ id: 1 }) : {}),
  (n) => (n === '1' ? {} : login({ id: 1 })),
  (n) => login({ id: 1, companyId: n }),
  (n) => login({ id: 1, company: { name: n } }),
  (n) => login({ sub: 'same', iss: n }),
  (n) => login({ sub: 'same', id: n }),
  (n) => login({ profile: { handle: n } }),
  (n) => login({ role: 'admin' }, { authorization: n }),
];

const APART: Sender[] = [
  ...['sub', 'id', '_id', 'userId', 'email'].map((field) => (n: string) => login({ [field]: n, role: 'buyer' })),
  (n) => login(n),
  (n) => login({ id: { value: n } }),
  (n) => login({ userId: { _id: n } }),
];

const SAME: Sender[] = [
  (n) => login({ sub: 'ann', iat: n, exp: n, jti: n }, { authorization: `Bearer ${n}`, cookie: `session=${n}` }),
  (n) => login(n === '1' ? { id: 1, roles: ['a'] } : { roles: ['a'], id: 1 }, { host: `shop.test:300${n}` }),
  (n) => ({ cookie: n === '1' ? 'a=1; b=2' : 'b=2; a=1', 'user-agent': n, 'x-forwarded-for': `10.0.0.${n}` }),
  (n) => ({ 'x-api-key': 'cy', 'x-request-id': n, traceparent: n, 'x-request-attempt': n, 'x-amzn-trace-id': n }),
  (n) => ({ 'x-api-key': 'cy', 'client-ip': n, 'x-client-port': n, 'x-vercel-proxy-signature': n, sw8: n }),
  (n) => login({ sub: 'ann', aio: n, rh: n, uti: n, at_hash: n, nonce: n }),
  (n) => login({ id: 1, token: jwt({ sub: 1, iat: n }) }, { 'x-tenant-token': n, 'x-client-time': n }),
];

describe.each(SETUPS)('one key from two senders, on $platform with the $store store', (setup) => {
  async function check(senders: Sender[], expected: string[]) {
    const { url } = await starter(setup)(receipts(loginGuard));
    for (const [index, sender] of senders.entries()) {
      expect(await fates(url, `key ${index}`, [...'1212'].map(sender)), JSON.stringify(sender('2'))).toEqual(expected);
    }
  }

  it('neither runs nor replays it when in doubt, and logs one line that names scope', async () => {
    await check(IN_DOUBT, ['ran', 'refused', 'replayed', 'refused']);
    expect(ourLogs()).toEqual([expect.stringMatching(/^Receipts.create: .*the host, "cookie"\. .*scope/)]);
  });

  it('runs it for each of two signed-in users', () => check(APART, ['ran', 'ran', 'replayed', 'replayed']));

  it('replays it to the same caller', () => check(SAME, ['ran', 'replayed', 'replayed', 'replayed']));
});

class Entity {
  id = 1;
  constructor(public company: unknown) {}
  toJSON() {
    return { id: this.id };
  }
}

class Private {
  id = 1;
  #company: string;
  constructor(company: string) {
    this.#company = company;
  }
  get company() {
    return this.#company;
  }
}

const secrets = new WeakMap<object, string>();
class Guarded {
  id = 1;
  constructor(company: string) {
    secrets.set(this, company);
  }
}

/** Laid out as a Mongoose document is. */
class Row {
  $__ = { save: () => undefined };
  _doc: object;
  constructor(company: string) {
    this._doc = { _id: 1, company };
  }
  get id() {
    return '1';
  }
}

const ID = 'a'.repeat(24);
const Member = new mongoose.Mongoose().model('Member', new mongoose.Schema({ roles: [{ name: String }] }));
const member = () => Member.hydrate({ _id: ID, roles: [{ _id: ID, name: 'buyer' }] });

// It never connects.
const sequelize = new Sequelize({ dialect: 'postgres' });
const Employee = sequelize.define('Employee', {});
const employer = Employee.belongsTo(sequelize.define('Company', { name: DataTypes.STRING }));
const employee = (name: string) => Employee.build({ id: 1, Company: { name } }, { include: [employer] });

const cyclic = (name: string) => {
  const user = new Entity({ name });
  return Object.assign(user, { team: { members: [user] } });
};

describe.each(PLATFORMS)('users that differ where JSON does not look, on %s', (platform) => {
  /** The requests are the same to the byte: only the guard knows who is calling. */
  async function fatesOf(userAt: (company: string) => unknown) {
    const companies = [...'121'];
    const canActivate = (context: any) => !!(context.switchToHttp().getRequest().user = userAt(companies.shift()!));
    const { url } = await serve({ controllers: [receipts({ canActivate })] }, {}, platform);
    return fates(url, 'k', [{}, {}, {}]);
  }

  it.each<[string, (company: string) => unknown]>([
    ['a Map', (n) => new Map([['company', n]])],
    ['a Set', (n) => ({ id: 1, companies: new Set([n]) })],
    ['a field that toJSON leaves out', (n) => new Entity(n)],
    ['a field that is not enumerable', (n) => Object.defineProperty({ id: 1 }, 'company', { value: n })],
    ['an inherited field', (n) => Object.create({ id: 1, company: n })],
    ['a symbol', (n) => ({ id: 1, [Symbol('company')]: n })],
    ['a cycle', cyclic],
    ['an ORM’s row', (n) => new Row(n)],
    ['a Mongoose document’s $locals', (n) => Object.assign(member(), { $locals: { company: n } })],
    ['a field that a guard put on a document', (n) => Object.assign(member(), { _company: n })],
    ['a Sequelize association', employee],
    ['their class', (n) => (n === '1' ? new Entity(0) : { id: 1, company: 0 })],
  ])('are told apart by %s', async (_, userAt) => {
    expect(await fatesOf(userAt)).toEqual(['ran', 'refused', 'replayed']);
  });

  it.each([
    ['an ObjectId', { _id: new mongoose.Types.ObjectId(ID) }],
    ['a Date', { id: 1, createdAt: new Date(0) }],
  ])('are the same when %s comes back from a cache as text', async (_, user) => {
    const userAt = (n: string) => (n === '1' ? user : JSON.parse(JSON.stringify(user)));
    expect(await fatesOf(userAt)).toEqual(['ran', 'replayed', 'replayed']);
  });

  it.each([Buffer.from('id'), new Entity(0)])('do not run again when the id %o comes back as JSON', async (id) => {
    const userAt = (n: string) => (n === '1' ? { id } : JSON.parse(JSON.stringify({ id })));
    expect(await fatesOf(userAt)).toEqual(['ran', 'refused', 'replayed']);
  });

  it.each<[string, (company: string) => unknown]>([
    ['a private field', (n) => new Private(n)],
    ['a WeakMap', (n) => new Guarded(n)],
    ['a closure', (n) => ({ id: 1, company: () => n })],
    ['a Promise', (n) => ({ id: 1, company: Promise.resolve(n) })],
    ['too much data', (n) => ({ id: 1, orders: [...Array(20_000).fill(0), n] })],
  ])('are never a match with %s', async (_, userAt) => {
    expect(await fatesOf(userAt)).toEqual(['ran', 'refused', 'refused']);
    expect(ourLogs()).toEqual([expect.stringMatching(/private field.*scope/)]);
  });
});
