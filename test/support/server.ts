import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterTest } from './cleanup.js';

export interface Hit {
  number: number;
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
  closed: boolean;
}

export type Reply = (response: ServerResponse, hit: Hit, request: IncomingMessage) => unknown;

export const answer =
  (status: number, headers: Record<string, string> = {}, body = 'body'): Reply =>
  (response) =>
    response.writeHead(status, headers).end(body);
export const hang: Reply = () => undefined;
export const reset: Reply = (response) => response.socket?.resetAndDestroy();
export const hangUp: Reply = (response) => response.socket?.end();
export const cutBody: Reply = (response) =>
  response.writeHead(200, { 'content-length': '100' }).write('half', () => response.socket?.end());

/** An HTTP server on loopback that gives each reply in turn, and then repeats the last. */
export async function startServer(...replies: Reply[]) {
  const hits: Hit[] = [];
  const server = createServer(async (request, response) => {
    const { method = '', url = '', headers } = request;
    const hit: Hit = { number: hits.length + 1, method, path: url, headers, body: '', closed: false };
    hits.push(hit);
    response.on('close', () => (hit.closed = true));
    hit.body = await text(request).catch(() => '(cut)');
    replies[Math.min(hit.number, replies.length) - 1]?.(response, hit, request);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, hits };
}

/** A loopback port that was just free, so nothing listens on it. */
export async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export const deadUrl = async () => `http://127.0.0.1:${await freePort()}`;
