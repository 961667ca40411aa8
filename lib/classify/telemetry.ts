/** Reads a header of a request by its lower-case name. */
export type HeaderReader = (name: string) => string | undefined;

const hasDatadogHeader = (header: HeaderReader): boolean =>
  ['dd-api-key', 'datadog-meta-lang', 'dd-telemetry-request-type', 'dd-evp-origin'].some(header);

/** Where a path could be that of any API, the protocol's own header must be there too. */
const PROTOCOLS: readonly [path: RegExp, confirm?: (header: HeaderReader, query: string) => boolean][] = [
  // Sentry
  [/\/api\/\d+\/(envelope|store)\/?$/, (header, query) => query.includes('sentry_key=') || !!header('x-sentry-auth')],
  // OpenTelemetry
  [/\/v1\/(traces|metrics|logs)$/, (header) => /OTel-OTLP-Exporter/i.test(header('user-agent') ?? '')],
  [/^\/opentelemetry\.proto\.collector\.[\w.]+\/Export$/],
  // Datadog's agent, and its intake of logs and metrics
  [
    /^\/(v0\.\d\/(traces|stats|config|pipeline_stats)|(telemetry|evp_proxy|profiling|dogstatsd)\/.+)$/,
    hasDatadogHeader,
  ],
  [
    /^\/(v1\/input|api\/v[12]\/(logs|series|distribution_points|apmtelemetry))$/,
    (header, query) => hasDatadogHeader(header) || query.includes('api_key='),
  ],
  [/^\/(v1\/input|api\/v2\/logs)\/[0-9a-f]{32}$/],
  // Loki
  [/\/(loki\/api\/v1|api\/prom)\/push$/],
];

/** Whether a write only exports logs, spans or metrics. Whichever call it leaves from, it is not that call's work. */
export function isTelemetry(path: string, query: string, header: HeaderReader): boolean {
  return PROTOCOLS.some(([pattern, confirm]) => pattern.test(path) && (!confirm || confirm(header, query)));
}
