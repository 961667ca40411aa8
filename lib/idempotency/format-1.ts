import * as z from 'zod/mini';
import type { RecordServer } from '../store/record-store.js';
import { StoreError } from '../store/store.js';
import { sha256 } from '../support/sha256.js';
import { dig, isShape, type Shape } from '../support/shapes.js';
import { digest } from './digest.js';
import { type Earlier, answerSchema } from './record.js';
import { type HttpRequest, patternOf } from './request.js';

// How 0.1.0 named and compared its records, so that those it left in Redis are still found. They are read where
// they lie until they expire, and never written. Nothing here may change, though today's rules look much like it.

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

const recordSchema = z.object({ v: z.literal(1), fingerprint: z.string(), answer: z.optional(answerSchema) });

/** Looks for the record that 0.1.0 would have found for this request. `scope` is what that option gave. */
export async function findFormat1(
  server: RecordServer,
  request: HttpRequest,
  { key, scope, handler }: { key: string; scope: string | undefined; handler: string },
): Promise<Earlier | undefined> {
  // The route may have been given its scope in the same deploy as this release.
  const names = [...new Set([scope, undefined])].flatMap((given) => nameOf(request, key, given) ?? []);
  const readings = await Promise.all(names.map((name) => server.readFields(`idempotency:${name}`)));
  const found = readings.find(({ fields }) => fields.record !== undefined);
  if (!found) return undefined;
  const { fields, now } = found;
  const { data } = recordSchema.safeParse(JSON.parse(String(fields.record)));
  if (!data) throw new StoreError('a record is in an unknown format');
  const fingerprint = digest(handler, request.params, request.query, payloadOf(request), uploadsOf(request));
  return {
    isSameCaller: true,
    isSamePayload: data.fingerprint === fingerprint,
    isRunning: !data.answer && Number(fields.lockedUntil) > now,
    answer: data.answer ?? { kind: 'unknown' },
  };
}

function nameOf(request: HttpRequest, key: string, scope: string | undefined): string | undefined {
  try {
    return digest(request.method, patternOf(request), request.hosts ?? {}, scope ?? defaultCaller(request), key);
  } catch {
    // The user has a cycle, on which 0.1.0 failed before it stored anything.
    return undefined;
  }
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

function payloadOf({ body, headers }: HttpRequest): unknown {
  if (body instanceof Uint8Array) return ['bytes', sha256(body)];
  // A body that no parser has read is the handler's to read.
  return body === undefined ? ['unread', Number(headers['content-length'] ?? 0)] : ['parsed', body];
}

/** Multer's files, less the names that it makes up for those it puts on disk. */
function uploadsOf({ file, files }: HttpRequest): unknown[] {
  return [file, ...(isShape(files) ? Object.values(files).flat() : [])]
    .filter(isShape)
    .map(({ fieldname, originalname, size, buffer }) => [
      fieldname,
      originalname,
      buffer instanceof Uint8Array ? sha256(buffer) : size,
    ]);
}
