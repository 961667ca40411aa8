import { describe, expect, it } from 'vitest';
import { openShop } from './shop.js';

const ADVICE = 'Rinse your rope in fresh water, and let it dry in the shade.\n';
const BRIEF = 'Rinse your rope in fresh water.\n';
const HANDBOOK = 'Our adviser is busy. The handbook has a chapter on rope.\n';

async function adviceFrom(url: string) {
  const events = await (await fetch(`${url}/advice?q=rope`)).text();
  return [...events.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data!).text as string);
}

describe('the advice route', () => {
  it('streams five answers a minute from each model, and then the handbook’s', async () => {
    const { sample, ask } = await openShop();
    const answers = [];
    for (let asked = 0; asked < 11; asked++) answers.push(await adviceFrom(sample.shop.url));

    expect(answers.map((parts) => parts.join(''))).toEqual([
      ...Array(5).fill(ADVICE),
      ...Array(5).fill(BRIEF),
      HANDBOOK,
    ]);
    expect(answers[0]!.length).toBeGreaterThan(1);
    expect((await ask('/dependencies')).body.adviser.failover).toEqual({ targets: ['expert', 'apprentice'] });
  });

  it.each(['hung', 'dead'])('falls back when the adviser is %s', async (mode) => {
    const { sample, setMode } = await openShop();
    await setMode('search', mode);
    const answers = await Promise.all([1, 2, 3].map(() => adviceFrom(sample.shop.url)));
    expect(answers).toContainEqual([HANDBOOK]);
  });
});
