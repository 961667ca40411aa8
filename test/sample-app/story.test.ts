import { DependencyRegistry } from 'nestjs-breakwater';
import { expect, it } from 'vitest';
import { Narrator } from '../../sample-app/src/demo/narrator.js';
import { playStory } from '../../sample-app/src/demo/story.js';
import { openShop } from './shop.js';

// commands.test.ts plays the whole story. These show that it can fail.
it.each([
  [{ retry: { attempts: 1 } }, /checkouts paid: \d of 10/],
  [{ bulkhead: { limit: 1000 } }, /most slots in use: \d+ of 1000/],
])('the story stops where it is untrue, with payments set to %j', { timeout: 90_000 }, async (options, complaint) => {
  const { sample } = await openShop();
  sample.shop.app.get(DependencyRegistry).configure('payments', options);
  const lines: string[] = [];

  await expect(playStory(sample, new Narrator((line) => lines.push(line)))).rejects.toThrow(complaint);
  expect(lines.at(-1)).toContain('✗');
});

it('the story stops if the rows differ from the orders', { timeout: 90_000 }, async () => {
  const { sample, pool } = await openShop();
  const loseRow = () => pool.query('DELETE FROM sample_orders WHERE id = (SELECT min(id) FROM sample_orders)');
  const narrator = new Narrator((line) => line.includes('A lost reply') && loseRow());

  await expect(playStory(sample, narrator)).rejects.toThrow(/rows in the database/);
});
