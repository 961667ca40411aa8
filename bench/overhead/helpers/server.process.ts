import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { documentOf, LOOPBACK } from '../settings.js';
import { answerWith } from './helper.js';

/** Where the server is, and what it has seen. */
export interface ServerReport {
  readonly port: number;
  readonly connections: number;
  readonly requests: number;
  readonly withDeadline: number;
  readonly withKey: number;
}

const seen = { connections: 0, requests: 0, withDeadline: 0, withKey: 0 };
const bodies = new Map<number, Buffer>();

/** `/1000` answers with about 1,000 bytes of JSON. */
const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
  seen.requests++;
  if (request.headers['x-request-timeout-ms']) seen.withDeadline++;
  if (request.headers['idempotency-key']) seen.withKey++;
  const bytes = Number(request.url?.slice(1));
  if (!bodies.has(bytes)) bodies.set(bytes, Buffer.from(JSON.stringify(documentOf(bytes))));
  request.resume().on('end', () => response.setHeader('content-type', 'application/json').end(bodies.get(bytes)));
});
server.on('connection', () => seen.connections++).listen(0, LOOPBACK);
const listening = once(server, 'listening');

answerWith(async (): Promise<ServerReport> => {
  await listening;
  return { ...seen, port: (server.address() as AddressInfo).port };
});
