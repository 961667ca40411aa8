import type { ModuleMetadata, Type } from '@nestjs/common';
import { type BreakwaterOptions, MemoryStore } from 'nestjs-breakwater';
import { RedisStore } from 'nestjs-breakwater/redis';
import { expect } from 'vitest';
import { type Platform, PLATFORMS, serve } from '../support/app.js';
import { hasRedis, startRedis, until } from '../support/redis.js';

export const STORES = {
  memory: async () => new MemoryStore(),
  redis: async () => patientStore((await startRedis()).connect()),
};

/** A loaded machine must not pass for a slow Redis. */
export const patientStore = (client: any, prefix?: string) => new RedisStore(client, { prefix, timeoutMs: 10_000 });

export const SETUPS = PLATFORMS.flatMap((platform) =>
  (hasRedis ? (['memory', 'redis'] as const) : (['memory'] as const)).map((store) => ({ platform, store })),
);

export interface Sent {
  key?: string | null;
  body?: unknown;
  headers?: Record<string, string>;
  method?: string;
  signal?: AbortSignal;
}

export async function post(
  url: string,
  { key = 'k', body = { amount: 5 }, headers, method = 'POST', signal }: Sent = {},
) {
  const isForm = body instanceof FormData;
  const response = await fetch(url, {
    method,
    signal,
    redirect: 'manual',
    headers: {
      ...(!isForm && { 'content-type': 'application/json' }),
      ...(key !== null && { 'idempotency-key': key }),
      ...headers,
    },
    body: method === 'GET' ? undefined : isForm || typeof body === 'string' ? (body as string) : JSON.stringify(body),
  });
  const bytes = Buffer.from(await response.arrayBuffer());
  const text = bytes.toString();
  const isJson = response.headers.get('content-type')?.includes('json') && text !== '';
  return {
    status: response.status,
    headers: Object.fromEntries(response.headers),
    replayed: response.headers.get('idempotent-replayed') === 'true',
    json: isJson ? JSON.parse(text) : undefined,
    bytes,
    text,
  };
}

/** Repeats a request until its key is no longer in use. */
export const postWhenFree = (url: string, sent?: Sent) =>
  until(async () => {
    const response = await post(url, sent);
    expect(response.json?.code).not.toBe('IDEMPOTENCY_KEY_IN_USE');
    return response;
  });

export function starter({ platform, store }: { platform: Platform; store: keyof typeof STORES }) {
  return async (controller: Type, options: BreakwaterOptions = {}, metadata: ModuleMetadata = {}) =>
    serve({ controllers: [controller], ...metadata }, { store: await STORES[store](), ...options }, platform);
}
