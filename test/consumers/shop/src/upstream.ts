import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';

export const portOf = (server: Pick<Server, 'address'>) => (server.address() as AddressInfo).port;

/** A server on loopback that answers 503 to its first requests, and then "in stock". */
export async function startUpstream(failures: number) {
  const requests: IncomingHttpHeaders[] = [];
  const server = createServer((request, response) => {
    const status = requests.push(request.headers) <= failures ? 503 : 200;
    response.writeHead(status, { connection: 'close' }).end('in stock');
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { url: `http://127.0.0.1:${portOf(server)}`, requests, close: () => once(server.close(), 'close') };
}
