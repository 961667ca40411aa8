import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { afterTest } from '../support/cleanup.js';

/** The real SDK, with its Prometheus exporter on a loopback port. */
export async function startPrometheus() {
  const exporter = new PrometheusExporter({
    preventServerStart: true,
    withoutScopeInfo: true,
    withoutTargetInfo: true,
  });
  const meterProvider = new MeterProvider({ readers: [exporter] });
  const server = createServer((request, response) => exporter.getMetricsRequestHandler(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  afterTest(() => meterProvider.shutdown());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/metrics`;
  return { meterProvider, scrape: async () => parse(await (await fetch(url)).text()) };
}

function parse(text: string) {
  const samples = [...text.matchAll(/^breakwater_(\w+)\{(.*)\} (\S+)$/gm)].map(([, name, labels, value]) => ({
    name,
    labels: Object.fromEntries(
      [...labels!.matchAll(/(?:breakwater_)?(\w+)="((?:\\.|[^"])*)"/g)].map((m) => m.slice(1)),
    ),
    value: Number(value),
  }));
  const named = (wanted: string) => samples.filter(({ name }) => name === wanted);
  return {
    text,
    samples,
    /** A metric's values, by one of its labels. Names leave out `breakwater_`. */
    by: (name: string, label = 'dependency') =>
      Object.fromEntries(named(name).map(({ labels, value }) => [labels[label], value])),
  };
}
