import { Narrator } from './demo/narrator.js';
import { playStory } from './demo/story.js';
import { startSample } from './sample.js';

const sample = await startSample({ logger: ['error'] });
try {
  await playStory(sample, new Narrator(console.log));
  console.log('\nAll of it happened, over real sockets. `npm start` lets you try it by hand.');
} catch (error) {
  console.error('\nThe story did not happen.', error);
  process.exitCode = 1;
} finally {
  await sample.close();
}
