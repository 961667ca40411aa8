import { createHash } from 'node:crypto';
import { Controller, Post } from '@nestjs/common';
import { Idempotent, MemoryStore } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { findFormat1 } from '../../lib/idempotency/format-1.js';
import { serve } from '../support/app.js';
import { post } from './support.js';

// The names and fingerprints of 0.1.0, spelled out. upgrade.test.ts checks some of them against that release itself.
const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
const nameFor = (caller: unknown, hosts = {}) =>
  `idempotency:${sha256(JSON.stringify(['POST', '/pay', hosts, caller, 'k']))}`;
const fingerprintFor = (payload: unknown, uploads: unknown[] = []) =>
  sha256(JSON.stringify(['Shop.pay', { id: '1' }, { q: '2' }, payload, uploads]));

async function look(given: object, { scope, stored = {} }: { scope?: string; stored?: Record<string, any> } = {}) {
  const names: string[] = [];
  const readFields = async (name: string) => (names.push(name), { fields: stored[name] ?? {}, now: 100 });
  const request = { method: 'POST', route: { path: '/pay' }, headers: {}, params: { id: '1' }, query: { q: '2' } };
  const terms = { key: 'k', scope, handler: 'Shop.pay' };
  return { earlier: await findFormat1({ readFields } as any, { ...request, ...given }, terms), names };
}

const known = (id: unknown, actsFor = {}) => ({ actsFor, id });
const stranger = (credentials: string[][] = [], claims = {}) => ({
  actsFor: {},
  claims,
  credentials: credentials.map((pair) => JSON.stringify(pair)),
});
const valued = (names: string[]) => Object.fromEntries(names.map((name) => [name, 'v']));
const pairs = (names: string[]) => Object.entries(valued(names));

describe('a record of 0.1.0 is looked for under its caller', () => {
  const IDS = ['sub', 'id', '_id', 'uid', 'userId', 'user_id'];
  const REALMS = ['iss', 'tid', 'tenant', 'tenantId', 'tenant_id', 'orgId', 'org_id', 'organizationId'];
  const ACTS_FOR = ['tenant', 'x-organisation', 'x-user-id', 'x-userid'];

  it.each([
    [{}, stranger()],
    [{ user: '' }, stranger()],
    [{ user: true }, stranger()],
    [{ user: 'ann' }, known('ann')],
    [{ user: 7 }, known(7)],
    [{ user: 7n }, known('7')],
    [{ raw: { user: 'raw' }, auth: 'auth' }, known('raw')],
    [{ auth: { payload: 'inner' } }, known('inner')],
    [{ auth: 'auth' }, known('auth')],
    [{ user: valued([...REALMS, ...IDS, 'email']) }, known(pairs([...IDS, ...REALMS]))],
    [{ user: { ...valued(['email', 'username']), id: '', sub: null } }, known(pairs(['username', 'email']))],
    [{ user: { id: 'v', tenant: { id: 'v', seats: 3 } } }, known(pairs(['id', 'tenant']))],
    [{ user: valued(['role', 'iat', 'exp', 'nbf', 'jti']) }, stranger([], { role: 'v' })],
    [
      { user: 'ann', headers: valued([...ACTS_FOR, 'superuser', 'user-agent', 'sec-user']) },
      known('ann', valued(ACTS_FOR)),
    ],
    [
      { headers: valued(['x-api-key', 'x-sid', 'authorization', 'x-sec-token', 'sec-token', 'x-csrf-token', 'keys']) },
      stranger(pairs(['authorization', 'x-api-key', 'x-sec-token', 'x-sid'])),
    ],
    [{ headers: { cookie: 'side=dark; sid=12; _ga=1' } }, stranger([['sid', 'sid=12']])],
    [{ headers: { cookie: '_ga=1; login=bob;' } }, stranger([['login', 'login=bob']])],
  ])('case %#', async (request, caller) => {
    expect(await look(request)).toEqual({ earlier: undefined, names: [nameFor(caller)] });
  });

  it('with and without a scope, for its host', async () => {
    const hosts = { shop: 'a' };
    expect((await look({ hosts }, { scope: 'ann' })).names).toEqual([
      nameFor('ann', hosts),
      nameFor(stranger(), hosts),
    ]);
  });

  it('unless its user has a cycle', async () => {
    const user: any = {};
    user.self = user;
    expect((await look({ user })).names).toEqual([]);
  });
});

describe('a record of 0.1.0 that is found', () => {
  const find = async (request: object, record: object, lockedUntil?: string) => {
    const fields = { record: JSON.stringify({ v: 1, fingerprint: '', ...record }), lockedUntil };
    return (await look(request, { scope: 'ann', stored: { [nameFor(stranger())]: fields } })).earlier;
  };
  const file = { fieldname: 'f', originalname: 'a.txt', size: 2 };

  it.each([
    [{ body: { a: 1 } }, fingerprintFor(['parsed', { a: 1 }])],
    [{ body: Buffer.from('hi') }, fingerprintFor(['bytes', sha256('hi')])],
    [{}, fingerprintFor(['unread', 0])],
    [{ headers: { 'content-length': '5' } }, fingerprintFor(['unread', 5])],
    [{ file: { ...file, buffer: Buffer.from('hi') } }, fingerprintFor(['unread', 0], [['f', 'a.txt', sha256('hi')]])],
    [{ files: { f: [file] } }, fingerprintFor(['unread', 0], [['f', 'a.txt', 2]])],
  ])('is compared by its payload, case %#', async (request, fingerprint) => {
    expect(await find(request, { fingerprint })).toMatchObject({ isSameCaller: true, isSamePayload: true });
    expect(await find({ ...request, query: {} }, { fingerprint })).toMatchObject({ isSamePayload: false });
  });

  it('is running until its lock lapses or it has an answer', async () => {
    const answer = { kind: 'value', value: 1 };
    expect(await find({}, {}, '101')).toMatchObject({ isRunning: true });
    expect(await find({}, {}, '100')).toMatchObject({ isRunning: false, answer: { kind: 'unknown' } });
    expect(await find({}, { answer }, '101')).toMatchObject({ isRunning: false, answer });
  });

  it('is not guessed at if its format is another', async () => {
    await expect(find({}, { v: 3 })).rejects.toThrow('a record is in an unknown format');
  });
});

it('a route answers from the record that 0.1.0 kept for its key and its scope', async () => {
  @Controller()
  class Shop {
    @Post('pay') @Idempotent({ scope: () => 'ann' }) pay() {
      return 'ran';
    }
  }
  const fingerprint = sha256(JSON.stringify(['Shop.pay', {}, {}, ['parsed', { amount: 5 }], []]));
  const record = JSON.stringify({ v: 1, fingerprint, answer: { kind: 'value', value: 'kept' } });
  const readFields = async (name: string) => ({ fields: name === nameFor('ann') ? { record } : {}, now: 0 });
  const store = new MemoryStore();
  Object.assign(store.records, { server: { readFields, inspect: async () => [], rest() {} } });
  const { url } = await serve({ controllers: [Shop] }, { store });
  expect([(await post(`${url}/pay`)).text, (await post(`${url}/pay`, { key: 'other' })).text]).toEqual(['kept', 'ran']);
});
