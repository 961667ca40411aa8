import { activeScope } from '../context/storage.js';
import { followsEarlierDelivery, outcomeOfResponse } from '../outcome/http-errors.js';
import { dig, isStream, type Shape, type UserValue } from '../support/shapes.js';
import { Exchange, type OutgoingRequest, signalsOf } from './exchange.js';
import { guardOneShotBody } from './repeat-guard.js';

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

const EXCHANGE = Symbol('breakwater');

interface RequestConfig {
  method?: string;
  headers: OutgoingRequest['headers'];
  data?: unknown;
  signal?: AbortSignal;
  /** On the config, to survive an interceptor that copies it. A function, so that logging an error does not dump it. */
  [EXCHANGE]?: () => Exchange;
}

const installed = new WeakSet<AxiosLike>();

/**
 * Gives an axios instance, such as `HttpService.axiosRef`, what `breakwaterFetch` does. Outside a call its
 * requests are unchanged. Installing twice is harmless. Gives the instance back.
 */
export function breakwaterAxios<Instance extends AxiosLike>(instance: Instance): Instance {
  if (installed.has(instance)) return instance;
  installed.add(instance);
  instance.interceptors.request.use((config: RequestConfig) => onRequest(instance, config));
  instance.interceptors.response.use(onResponse, onError);
  return instance;
}

function onRequest(instance: AxiosLike, config: RequestConfig): RequestConfig {
  const scope = activeScope();
  if (!scope) return config;
  if (isStream(config.data)) guardOneShotBody(scope, config.data);
  const { method = 'GET', headers, signal } = config;
  const exchange = new Exchange(scope, { method, url: instance.getUri(config), headers });
  const signals = signalsOf(scope);
  if (signals.length > 0) config.signal = AbortSignal.any(signal ? [signal, ...signals] : signals);
  // Naming the user's signal here keeps it alive: `AbortSignal.any` alone would let a timeout be collected unfired.
  config[EXCHANGE] = Object.assign(() => exchange, { signal });
  return config;
}

function exchangeOf(subject: unknown): Exchange | undefined {
  return (dig(subject, 'config') as RequestConfig | undefined)?.[EXCHANGE]?.();
}

/** A failing status gets here when `validateStatus` lets it. */
function onResponse(response: Shape): Shape {
  const status = Number(dig(response, 'status'));
  const exchange = exchangeOf(response);
  if (status >= 400)
    exchange?.fail(response, outcomeOfResponse(status, response.headers), followsEarlierDelivery(response));
  else exchange?.close();
  return response;
}

function onError(error: unknown): never {
  exchangeOf(error)?.fail(error);
  throw error;
}
