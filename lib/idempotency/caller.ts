import { inspect } from 'node:util';
import { dig, isShape, type Shape } from '../support/shapes.js';
import type { IdempotentSettings } from './idempotent.options.js';
import type { HttpRequest } from './request.js';

// Too wide a scope replays one caller's response to another. Too narrow a one runs a repeat again.
// These lists decide where records are found, so a change to them is a change of format.

const ID_FIELDS = ['sub', 'id', '_id', 'uid', 'userId', 'user_id'];
const NAME_FIELDS = ['username', 'email'];
/** An id may be unique only within one of these. */
const REALM_FIELDS = ['iss', 'tid', 'tenant', 'tenantId', 'tenant_id', 'orgId', 'org_id', 'organizationId'];
const TOKEN_CLAIMS = new Set(['iat', 'exp', 'nbf', 'jti']);

/** Names whom a request is made for, as a gateway or a service account does. */
const IDENTITY_NAME =
  /(^|-)(user|tenant|account|customer|consumer|merchant|org|organi[sz]ation|workspace|client)(-?(id|name|email))?$/;
const CREDENTIAL_NAME = /auth|token|secret|sess|sid$|jwt|key$/i;
/** Looks like one of those, but differs from one request to the next. */
const PASSING_NAME = /^(:|sec-|_g|_fb|_hj|__cf|awsalb)|[cx]srf|nonce|signature|timestamp|captcha|idempoten/i;

type Pair = [name: string, value: unknown];

/** Whose key it is, as data to be hashed. */
export async function callerOf(
  request: HttpRequest,
  scope: IdempotentSettings['scope'],
  place: string,
): Promise<unknown> {
  if (!scope) return defaultCaller(request);
  const name: unknown = await scope(request);
  if ((typeof name === 'string' && name !== '') || typeof name === 'bigint' || Number.isFinite(name))
    return String(name);
  throw new TypeError(
    `${place}: scope gave ${inspect(name, { depth: 0 })}. Return a string or number that names the caller.`,
  );
}

function defaultCaller(request: HttpRequest): unknown {
  // On Fastify, middleware sees only the raw request.
  const user = request.user ?? dig(request, 'raw', 'user') ?? dig(request, 'auth', 'payload') ?? request.auth;
  const headers = Object.entries(request.headers).filter(isLasting);
  const actsFor = Object.fromEntries(headers.filter(([name]) => IDENTITY_NAME.test(name)));
  // A known user stays the same caller when its token is refreshed between a request and its repeat.
  const id = idOf(user);
  if (id !== undefined) return { actsFor, id };
  const claims = isShape(user) ? Object.entries(user).filter(([name]) => !TOKEN_CLAIMS.has(name)) : [];
  return { actsFor, claims: Object.fromEntries(claims), credentials: credentialsOf(headers, request.headers.cookie) };
}

function idOf(user: unknown): unknown {
  if (!isShape(user)) return ['string', 'number', 'bigint'].includes(typeof user) && user !== '' ? user : undefined;
  const id = [ID_FIELDS, NAME_FIELDS].map((fields) => pick(user, fields)).find((found) => found.length > 0);
  // A tenant may be a whole entity, whose other fields change.
  return id && [...id, ...pick(user, REALM_FIELDS).map(([name, realm]) => [name, dig(realm, 'id') ?? realm])];
}

function pick(user: Shape, fields: string[]): Pair[] {
  return fields.map((name): Pair => [name, user[name]]).filter(([, value]) => (value ?? '') !== '');
}

function credentialsOf(headers: Pair[], cookieHeader = ''): unknown {
  const cookies = cookieHeader
    .split(';')
    .map((cookie): Pair => [cookie.trim().replace(/=.*/, ''), cookie.trim()])
    .filter((cookie) => cookie[0] !== '' && isLasting(cookie));
  const known = [...headers, ...cookies].filter(([name]) => CREDENTIAL_NAME.test(name));
  // With nothing that looks like a credential, any cookie may be the session.
  return (known.length > 0 ? known : cookies).map((pair) => JSON.stringify(pair)).sort();
}

function isLasting([name]: Pair): boolean {
  return !PASSING_NAME.test(name);
}
