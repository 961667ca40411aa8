import { createRequire } from 'node:module';
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { ATTEMPTS, retrying } from '../support/store-writes.js';

const require = createRequire(import.meta.url);

describe.runIf(hasRedis)('ioredis beside OpenTelemetry', () => {
  const exporter = new InMemorySpanExporter();
  const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });

  /** It patches as ioredis is required, and again whenever it is enabled. */
  function instrument() {
    const instrumentation = new IORedisInstrumentation({ requireParentSpan: false });
    instrumentation.setTracerProvider(provider);
    return { instrumentation, Redis: require('ioredis') };
  }

  let traced: ReturnType<typeof instrument>;

  it.each(['before', 'after'])('both work if it patches %s the library', async (order) => {
    if (order === 'before') traced = instrument();
    const { attemptsOf } = await retrying();
    if (order === 'after') {
      traced.instrumentation.disable();
      traced.instrumentation.enable();
    }
    expect('__wrapped' in traced.Redis.prototype.sendCommand).toBe(order === 'after');
    const client = new traced.Redis({ host: '127.0.0.1', port: (await startRedis()).port });
    afterTest(() => client.disconnect());
    await client.rpush('list', 'x');
    exporter.reset();

    expect(await attemptsOf(() => client.incr('key'))).toBe(1);
    expect(await attemptsOf(() => client.incr('list'))).toBe(ATTEMPTS);
    expect(await client.get('key')).toBe('1');
    expect(new Set(exporter.getFinishedSpans().map(({ name }) => name))).toEqual(new Set(['incr', 'get']));
  });
});
