import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { sha256 } from '../support/sha256.js';
import { isShape, isStream, type Shape } from '../support/shapes.js';
import { type BodyHash, bodyHashOf, hasBody } from './body-hash.js';
import { digest } from './digest.js';
import { type HttpRequest, messageOf } from './request.js';

/** What a request asks for. */
export interface Payload {
  /** The hash of all that is known before the handler runs. */
  readonly fingerprint: string;
  /** The rest, if the body is compared as a stream. */
  readonly stream?: Pick<BodyHash, 'whole' | 'drain'>;
}

/** Stands for content that has gone by unseen. Nothing can be shown to be the same as that. */
const UNSEEN: Payload['stream'] = { whole: async () => undefined, drain: async () => undefined };

/**
 * The handler's name is here and not in the key: when two handlers share a path, or one is renamed
 * between a request and its repeat, 422 is safe, and a replay or a second run is not.
 */
export async function payloadOf(request: HttpRequest, handler: string): Promise<Payload> {
  const target = [handler, request.hosts ?? {}, request.params, request.query];
  const stream = bodyHashOf(messageOf(request));
  if (stream) {
    const mediaType = request.headers['content-type']?.split(';')[0]?.trim().toLowerCase();
    return { fingerprint: digest(target, 'streamed', mediaType), stream };
  }
  const files = filesOf(request);
  const parts = [bodyOf(request), ...(files.length > 0 ? await Promise.all(files.map(describeFile)) : [])];
  return { fingerprint: digest(target, parts), stream: parts.includes(undefined) ? UNSEEN : undefined };
}

function bodyOf(request: HttpRequest): unknown {
  const body = request.body === undefined ? request.rawBody : request.body;
  if (body instanceof Uint8Array) return ['bytes', sha256(body)];
  if (body !== undefined) return isStream(body) ? undefined : ['parsed', body];
  return hasBody(messageOf(request)) ? undefined : ['none'];
}

/** Multer's. They are looked at only if the request did not come through the server, as on a serverless platform. */
function filesOf({ file, files }: HttpRequest): Shape[] {
  return [file, ...(isShape(files) ? Object.values(files).flat() : [])].filter(isShape);
}

async function describeFile({ fieldname, originalname, mimetype, buffer, path }: Shape): Promise<unknown> {
  const hash = createHash('sha256');
  if (buffer instanceof Uint8Array) hash.update(buffer);
  else if (typeof path !== 'string') return undefined;
  else {
    try {
      for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
    } catch {
      // Some storage engines give a URL as the path.
      return undefined;
    }
  }
  return [fieldname, originalname, mimetype, hash.digest('hex')];
}
