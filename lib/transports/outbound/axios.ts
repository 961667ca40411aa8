import { classify } from '../../classify/classify.js';
import { isIdempotentVerb, outcomeOfResponse } from '../../classify/readers/http.js';
import { activeScope } from '../../core/storage.js';
import type { Announcement } from '../../repeat-safety/announce.js';
import { isAnyPayloadOwed } from '../../repeat-safety/payloads.js';
import { guardOneShotBody } from '../../repeat-safety/repeat-guard.js';
import { isBrokenOff, isStarved } from '../../repeat-safety/streams.js';
import { dig, isStream, type UserValue } from '../../support/shapes.js';
import { guardOutsideCalls, openExchange, type OutgoingRequest, signalFor } from './exchange.js';

/** The part of an axios instance that is used, so that axios itself is not imported. */
export interface AxiosLike {
  interceptors: {
    request: { use(onFulfilled: (config: UserValue) => UserValue): unknown };
    response: {
      use(onFulfilled: (response: UserValue) => UserValue, onRejected: (error: UserValue) => UserValue): unknown;
    };
  };
  getUri(config?: UserValue): string;
}

const SENT = Symbol('breakwater');

interface Sent {
  readonly exchange: Announcement;
  /** Kept alive here: `AbortSignal.any` alone would let a timeout be collected unfired. */
  readonly userSignal: AbortSignal | undefined;
}

type Transform = (this: RequestConfig, data: unknown, headers: OutgoingRequest['headers'], status?: number) => unknown;

interface RequestConfig {
  method?: string;
  baseURL?: string;
  url?: string;
  signal?: AbortSignal;
  transformRequest?: Transform | Transform[];
  transformResponse?: Transform | Transform[];
  /** A function, so that logging an error does not dump the call. */
  [SENT]?: () => Sent;
}

const installed = new WeakSet<AxiosLike>();

/**
 * Gives an axios instance, such as `HttpService.axiosRef`, what `breakwaterFetch` does. Outside a call its
 * requests are unchanged. Installing twice is harmless. Gives the instance back.
 */
export function breakwaterAxios<Instance extends AxiosLike>(instance: Instance): Instance {
  if (installed.has(instance)) return instance;
  installed.add(instance);
  const onSend: Transform = function (data, headers) {
    open(this, { method: this.method ?? 'GET', url: urlOf(this, instance), headers }, data);
    return data;
  };
  // Transforms run inside all interceptors, so the user's own cannot change or hide what is really sent and received.
  instance.interceptors.request.use((config: RequestConfig) => {
    if (!activeScope() && !isAnyPayloadOwed()) return config;
    config.transformRequest = [...without(config.transformRequest, onSend), onSend];
    config.transformResponse = [onReceive, ...without(config.transformResponse, onReceive)];
    return config;
  });
  instance.interceptors.response.use((response: unknown) => response, onError);
  return instance;
}

/** `getUri` merges the whole config again. Of a read only the origin and the path are needed, which are usually plain to see. */
function urlOf(config: RequestConfig, instance: AxiosLike): string {
  const { method = 'GET', baseURL, url = '' } = config;
  const isPlain = !baseURL || (!String(baseURL).endsWith('/') && /^\/[^/]/.test(url));
  return isPlain && isIdempotentVerb(method) ? `${baseURL ?? ''}${url}` : instance.getUri(config);
}

/** A config that is sent again, as after a token refresh, has our transform already. */
function without(transforms: Transform | Transform[] | undefined, ours: Transform): Transform[] {
  return ([] as Transform[]).concat(transforms ?? []).filter((transform) => transform !== ours);
}

function open(config: RequestConfig, request: OutgoingRequest, body: unknown): void {
  const scope = activeScope();
  if (!scope) return guardOutsideCalls(request, body);
  if (isStream(body)) guardOneShotBody(scope, body);
  const userSignal = config.signal;
  const signal = signalFor(scope, userSignal);
  const sent: Sent = { exchange: openExchange(scope, request, body), userSignal };
  // Node 20 does not show a request until all of its body has been written.
  if (isStream(body))
    sent.exchange.request.progress = { isWaitingForBody: () => isStarved(body), isReceiving: () => false };
  config.signal = signal;
  config[SENT] = (): Sent => sent;
}

const onReceive: Transform = function (data, headers, status = 0) {
  const sent = this[SENT]?.();
  if (status >= 400) sent?.exchange.fail({ data }, outcomeOfResponse(status, headers));
  else sent?.exchange.succeed();
  return data;
};

function onError(error: unknown): never {
  const sent = (dig(error, 'config') as RequestConfig | undefined)?.[SENT]?.();
  const blameless = isBrokenOff(dig(error, 'config', 'data'), dig(error, 'cause'));
  sent?.exchange.fail(error, { ...classify(error), ...(blameless && { blameless }) });
  throw error;
}
