import { readArguments } from '../support/arguments.js';
import { Child } from '../support/child.js';
import { percent } from '../support/format.js';
import { hardwareLine } from '../support/hardware.js';
import { markdownTable } from '../support/table.js';
import type { CallerCommands } from './caller.process.js';
import { type Case, CASES } from './cases.js';
import type { ServerCommands } from './server.process.js';

const { chosen, seed } = readArguments('bench:sockets', 'case', CASES);

async function lostIn({ world: unseeded, isCallerBusy }: Case, isBare: boolean): Promise<number> {
  const world = { ...unseeded, name: `${unseeded.name} ${seed}` };
  const server = new Child<ServerCommands>(new URL('server.process.js', import.meta.url), seed);
  const caller = new Child<CallerCommands>(new URL('caller.process.js', import.meta.url), seed);
  try {
    const url = await server.ask('start', world);
    const busyUrl = isCallerBusy && (await caller.ask('openBusyRoute', undefined));
    const busy = busyUrl && server.ask('keepBusy', { url: busyUrl, untilMs: world.durationMs });
    const [lost] = await Promise.all([caller.ask('play', { world, url, isBare }), busy]);
    return lost;
  } finally {
    await Promise.all([server.stop(), caller.stop()]);
  }
}

const rows: string[][] = [];
for (const one of chosen) {
  console.error(one.name);
  rows.push([one.title, percent(await lostIn(one, false)), percent(await lostIn(one, true))]);
}
console.log(`Seed ${seed}. ${hardwareLine()}.\n\n${markdownTable(['Traffic', 'Lost', 'Lost bare'], rows)}`);
