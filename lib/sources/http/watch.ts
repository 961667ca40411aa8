import { listenOnce } from '../listen.js';
import { patchHttp2 } from './http2.js';
import { HTTP_CHANNELS } from './node-http.js';
import { UNDICI_CHANNELS } from './undici.js';

/** Tells each call of the requests that it makes, with any client. Only HTTP/2 needs a patch. */
export function watchWire(mayPatch: boolean): void {
  listenOnce({ ...UNDICI_CHANNELS, ...HTTP_CHANNELS });
  if (mayPatch) patchHttp2();
}
