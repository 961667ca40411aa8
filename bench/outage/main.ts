import { readArguments } from '../support/arguments.js';
import { Chance } from '../support/chance.js';
import { percent, seconds } from '../support/format.js';
import { markdownTable } from '../support/table.js';
import { inVirtualTime, sleep } from '../support/virtual-time.js';
import { type Ask, type Contender, CONTENDERS } from './contenders.js';

const KEYS = 5000;
const PER_SECOND = 100;
const LATENCY_MS = 30;
const OUTAGE = { fromMs: 300_000, toMs: 360_000 };
const FAULTS = [{ name: 'dead' }, { name: 'hung' }];

const { chosen, seed } = readArguments('bench:outage', 'fault', FAULTS);

function serverOf(fault: string, chance: Chance): Ask {
  const spread = chance.spread(0.5);
  return (_key, region, signal) =>
    new Promise((resolve, reject) => {
      const isDown = region === 'eu' && performance.now() >= OUTAGE.fromMs;
      if (!isDown) setTimeout(() => resolve(performance.now()), LATENCY_MS * spread());
      else if (fault === 'hung') signal.addEventListener('abort', () => reject(signal.reason));
      else setTimeout(() => reject(Object.assign(new Error('Refused'), { code: 'ECONNREFUSED' })), 1);
    });
}

async function play(contender: Contender, fault: string): Promise<{ answered: number; oldestMs: number }> {
  const chance = new Chance(`outage ${seed}`);
  const get = await contender.create(serverOf(fault, chance.fork('server')));
  Math.random = chance.fork('jitter').uniform;
  const counts = { asked: 0, answered: 0, oldestMs: 0 };
  while (performance.now() < OUTAGE.toMs) {
    const isInOutage = performance.now() >= OUTAGE.fromMs;
    const onAnswer = (trueAt: number): void => {
      if (isInOutage) counts.answered++;
      else counts.oldestMs = Math.max(counts.oldestMs, performance.now() - trueAt);
    };
    counts.asked += Number(isInOutage);
    get(Math.floor(chance.between(1, KEYS))).then(onAnswer, () => undefined);
    await sleep(Math.round((chance.exponential() * 1000) / PER_SECOND));
  }
  await sleep(2000);
  return { answered: counts.answered / counts.asked, oldestMs: counts.oldestMs };
}

const rows: string[][] = [];
for (const contender of CONTENDERS) {
  const results = [];
  for (const { name } of chosen) results.push(await inVirtualTime(() => play(contender, name)));
  rows.push([contender.label, ...results.map(({ answered }) => percent(answered)), seconds(results[0]!.oldestMs, 0)]);
}
const header = ['Client', ...chosen.map(({ name }) => `Answered while ${name}`), 'Oldest answer before that'];
console.log(`Seed ${seed}.\n\n${markdownTable(header, rows)}`);
