import { once } from 'node:events';
import { Redis } from 'ioredis';

const CONNECT_MS = 10_000;

/** A client that is ready. It reconnects by itself from then on. */
export async function connectRedis(url: string): Promise<Redis> {
  // The library reports an outage once. Without a listener, ioredis would print every failed reconnection.
  const redis = new Redis(url).on('error', () => undefined);
  try {
    await once(redis, 'ready', { signal: AbortSignal.timeout(CONNECT_MS) });
    return redis;
  } catch (cause) {
    redis.disconnect();
    throw new Error(`Could not connect to REDIS_URL (${cause}). Start Redis, or unset it to run in memory.`, { cause });
  }
}
