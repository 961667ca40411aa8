import { posix } from 'node:path';
import { HttpStatus } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';

type Route = { method: 'GET'; url: string };

interface FastifyRouter {
  hasRoute(route: Route): boolean;
  findRoute(route: Route): object | null;
}

/**
 * Fastify answers 404 to `path/`, and Nest cannot declare such a route. This sends it on to `path`, by a relative
 * address that holds behind a proxy. Call it once the routes are registered.
 */
export function redirectTrailingSlash(adapter: AbstractHttpAdapter, globalPrefix: string, path: string): void {
  if (adapter.getType() !== 'fastify') return;
  const router = adapter.getInstance<FastifyRouter>();
  const url = [posix.join('/', globalPrefix, path, '.'), posix.join('/', path, '.')].find((candidate) =>
    router.hasRoute({ method: 'GET', url: candidate }),
  );
  if (!url || url === '/' || router.findRoute({ method: 'GET', url: `${url}/` })) return;
  adapter.get(`${url}/`, (request: unknown, response: unknown) => {
    const query = /\?.*/s.exec(adapter.getRequestUrl(request) as string)?.[0] ?? '';
    adapter.redirect(response, HttpStatus.FOUND, `../${posix.basename(url)}${query}`);
  });
}
