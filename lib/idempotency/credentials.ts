import { TLSSocket } from 'node:tls';
import { type HttpRequest, messageOf } from './request.js';

// These lists only decide between a replay and a refusal. Neither decides whether a handler runs.

/** Headers that are known to say nothing of who is calling. Any other may be a credential. */
const IMPERSONAL = [
  // The message, the connection and the browser.
  /^(:|if-|sec-(ch-|fetch-|gpc$|purpose$))|^accept(-encoding|-language|-charset)?$/,
  /^content-(type|length|encoding|language|disposition|range|md5|digest)$/,
  /^(host|connection|keep-alive|te|trailer|transfer-encoding|expect|upgrade.*|cache-control|pragma|priority|date)$/,
  /^(user-agent|referer|origin|dnt|x-requested-with|early-data|rtt|downlink|ect)$/,
  // The way that it came.
  /^(via|forwarded|cdn-loop|x-(original-)?forwarded-(for|host|port|proto|scheme|server|ssl)|x-scheme|x-(original-)?host)$/,
  /(^|-)(real|client|remote|connecting|socket|user)-?(ip|ipv6|port)$|-(forwarded|proxied)-for$/,
  /^(x-envoy-(attempt|expected|external|internal|decorator|peer|is-timeout)|cloudfront-(viewer|is|forwarded))/,
  /^(cf-(ip|visitor)|x-vercel-(ip-|proxy-signature)|fly-region$|fastly-ff$|x-railway-edge$)/,
  // Ids, times and counts of one attempt.
  /(^|-)(request|correlation|trace|span|invocation|log)-?id$|^postman-token$/,
  /(^|-)(attempts?|retry(-count|-num|-number)?|timeout(-ms)?|timestamp|nonce|(request|queue)-start)$|idempoten/,
  /trace(parent|state)$|^(sw8|grpc-trace-bin|x-ot-span-context|baggage|b3|sentry-trace|newrelic|request-context|x-cloud-trace-context)$/,
  /^(x-(b3-|datadog-|dynatrace|instana-|newrelic-|stainless-)|amz-sdk-)/,
  /^(cf-ray|x-amz-cf-id|x-azure-ref|rndr-id|x-vercel-id|x-varnish|x-timer|connect-time|total-route-time)$/,
];

/** Headers by which a gateway or a service account says whom a request is for. */
const ACTS_FOR = [
  /(^|-)(tenant|account|customer|consumer|merchant|seller|partner|realm|org(-|id|$)|organi[sz]ation|company|business)/,
  /(^|-)(workspace|team|project|shop|store|site)|on-behalf|impersonat|api-?key$|^x-forwarded-prefix$/,
  /(^|-)(user|client|app|application)(-?(id|uuid|name|email|slug|code|key))?$/,
];
/** Such a header still changes when a token is refreshed. */
const REFRESHED = /(token|jwt|auth|authorization|session|signature)$/;

const HOST_HEADERS = ['x-forwarded-host', 'x-original-host', 'x-host', 'origin'];

export type Header = [name: string, value: unknown];

/** Every header that may tell one caller from another, with all cookies, and the client's certificate. */
export function credentialsOf(request: HttpRequest): Header[] {
  const { socket } = messageOf(request);
  const certificate = socket instanceof TLSSocket ? socket.getPeerX509Certificate()?.fingerprint256 : undefined;
  const headers = headersOf(request, (name) => !matches(IMPERSONAL, name));
  return certificate === undefined ? headers : [...headers, ['client certificate', certificate]];
}

export function actsFor(request: HttpRequest): Header[] {
  return headersOf(request, (name) => matches(ACTS_FOR, name) && !matches([...IMPERSONAL, REFRESHED], name));
}

/** Without the port, which tells replicas apart and not tenants. */
export function hostsOf({ headers }: HttpRequest): string[] {
  const forwarded = /\bhost="?([^";,]*)/i.exec(headers.forwarded ?? '')?.[1];
  return [headers.host ?? headers[':authority'], forwarded, ...HOST_HEADERS.map((name) => headers[name])].map(
    (host = '') => String(host).toLowerCase().replace(/:\d+$/, ''),
  );
}

function matches(patterns: RegExp[], name: string): boolean {
  const dashed = name.replaceAll('_', '-');
  return patterns.some((pattern) => pattern.test(dashed));
}

function headersOf({ headers }: HttpRequest, counts: (name: string) => boolean): Header[] {
  return Object.keys(headers)
    .filter(counts)
    .sort()
    .map((name) => [name, name === 'cookie' ? cookiesOf(headers.cookie) : headers[name]]);
}

function cookiesOf(header = ''): string[] {
  return header
    .split(';')
    .map((cookie) => cookie.trim())
    .sort();
}
