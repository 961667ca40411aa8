import { randomUUID } from 'node:crypto';
import { Narrator } from './demo/narrator.js';
import { playStory } from './demo/story.js';
import { readDatabaseUrl, readRedisUrl } from './environment.js';
import { startSample } from './sample.js';

try {
  const stores = { redisUrl: readRedisUrl(), database: readDatabaseUrl() };
  // Keys of its own, so that it neither inherits nor opens the circuits of another run.
  const sample = await startSample({ ...stores, prefix: `demo-${randomUUID()}`, logger: ['error'] });
  await playStory(sample, new Narrator(console.log)).finally(() => sample.close());
  console.log('\nAll of it happened, over real sockets. `npm start` lets you try it by hand.');
} catch (error) {
  console.error(`\nThe story did not happen. ${(error as Error).message}`);
  process.exitCode = 1;
}
