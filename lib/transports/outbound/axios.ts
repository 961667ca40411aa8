import { classify } from '../../classify/classify.js';
import { isReadVerb, outcomeOfResponse } from '../../classify/readers/http.js';
import { guardOneShotBody, isAnyPayloadOwed, isBrokenOff, isStarved } from '../../effects/index.js';
import { HiddenField } from '../../support/hidden-field.js';
import { dig, isStream, type UserValue } from '../../support/shapes.js';
import {
  type Exchange,
  guardOutsideCalls,
  openExchange,
  type OutgoingRequest,
  prepareResend,
  sendingScope,
  signalFor,
} from './exchange.js';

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

interface Sent {
  readonly exchange: Exchange;
  /** Kept alive here: `AbortSignal.any` alone would let a timeout be collected unfired. */
  readonly userSignal: AbortSignal | undefined;
}

type Transform = (this: RequestConfig, data: unknown, headers: OutgoingRequest['headers'], status?: number) => unknown;

interface RequestConfig {
  method?: string;
  baseURL?: string;
  url?: string;
  params?: unknown;
  signal?: AbortSignal;
  transformRequest?: Transform | Transform[];
  transformResponse?: Transform | Transform[];
}

const installed = new WeakSet<AxiosLike>();
const senders = new WeakSet<Transform>();
/** Kept on a transform, since those survive when axios or the user copies a config to send it again. */
const sentBy = new HiddenField<Transform, Sent>();

/**
 * Gives an axios instance, such as `HttpService.axiosRef`, what `breakwaterFetch` does. Outside a call its
 * requests are unchanged. Installing twice is harmless. Gives the instance back.
 */
export function breakwaterAxios<Instance extends AxiosLike>(instance: Instance): Instance {
  if (installed.has(instance)) return instance;
  installed.add(instance);
  const onSend: Transform = function (data, headers) {
    open(this, { method: this.method ?? 'GET', url: urlOf(this, instance), headers }, data ?? null);
    return data;
  };
  senders.add(onSend);
  // Transforms run inside all interceptors, so the user's own cannot change or hide what is really sent and received.
  instance.interceptors.request.use((config: RequestConfig) => {
    if (!sendingScope() && !isAnyPayloadOwed()) return config;
    // A config that is sent again, as after a token refresh, has a sender already.
    config.transformRequest = [...listOf(config.transformRequest).filter((other) => !senders.has(other)), onSend];
    return config;
  });
  instance.interceptors.response.use((response: unknown) => response, onError);
  return instance;
}

/** `getUri` merges the whole config again. The URL is usually plain to see, and the query of a GET is not needed. */
function urlOf(config: RequestConfig, instance: AxiosLike): string {
  const { method = 'GET', baseURL, url = '', params } = config;
  const isPlain = !baseURL || (!String(baseURL).endsWith('/') && /^\/[^/]/.test(url));
  return isPlain && (!params || isReadVerb(method.toUpperCase())) ? `${baseURL ?? ''}${url}` : instance.getUri(config);
}

function listOf(transforms: Transform | Transform[] | undefined): Transform[] {
  return ([] as Transform[]).concat(transforms ?? []);
}

function open(config: RequestConfig, request: OutgoingRequest, body: unknown): void {
  const earlier = sentOf(config);
  if (earlier) prepareResend(earlier.exchange, request, body);
  const transforms = (config.transformResponse = listOf(config.transformResponse).filter((one) => !sentBy.get(one)));
  const scope = sendingScope();
  if (!scope) return guardOutsideCalls(request, body);
  if (isStream(body)) guardOneShotBody(scope, body);
  const userSignal = config.signal;
  const signal = signalFor(scope, userSignal);
  const exchange = openExchange(scope, request, body);
  // Node 20 does not show a request until all of its body has been written.
  const sent = exchange.announcement.request;
  if (sent && isStream(body)) sent.progress = { isWaitingForBody: () => isStarved(body), isReceiving: () => false };
  config.signal = signal;
  transforms.unshift(receiverFor({ exchange, userSignal }));
}

function receiverFor(sent: Sent): Transform {
  const { announcement } = sent.exchange;
  const onReceive: Transform = (data, headers, status = 0) => {
    if (status >= 400) announcement.fail({ data }, outcomeOfResponse(status, headers));
    else announcement.succeed();
    return data;
  };
  sentBy.set(onReceive, sent);
  return onReceive;
}

function sentOf(config: RequestConfig | undefined): Sent | undefined {
  return listOf(config?.transformResponse)
    .map((transform) => sentBy.get(transform))
    .find(Boolean);
}

function onError(error: unknown): never {
  const sent = sentOf(dig(error, 'config') as RequestConfig | undefined);
  const blameless = isBrokenOff(dig(error, 'config', 'data'), dig(error, 'cause'));
  sent?.exchange.announcement.fail(error, { ...classify(error), ...(blameless && { blameless }) });
  throw error;
}
