import { Agent, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Chance } from '../support/chance.js';
import { serve } from '../support/child.js';
import { luckOf } from '../worlds/requests.js';
import { serverOf } from '../worlds/server.js';
import type { World } from '../worlds/world.js';
import { listen } from './listen.js';

const BUSY = { fromMs: 3000, gapMs: 5, sockets: 50 };

const commands = {
  /** Plays the world's server, from its first request on. */
  start(world: World): Promise<string> {
    const server = serverOf(world);
    const luck = luckOf(world.methods[0]!, new Chance(world.name));
    let startedAt: number | undefined;
    return listen((_, response) => {
      const now = performance.now();
      const { afterMs, status, headers } = server(now - (startedAt ??= now), 0, luck());
      setTimeout(() => response.writeHead(Number(status), headers).end(), afterMs);
    });
  },

  async keepBusy({ url, untilMs }: { url: string; untilMs: number }): Promise<void> {
    const agent = new Agent({ keepAlive: true, maxSockets: BUSY.sockets });
    const endsAt = performance.now() + untilMs;
    for (await sleep(BUSY.fromMs); performance.now() < endsAt; await sleep(BUSY.gapMs))
      get(url, { agent }, (response) => response.resume()).on('error', () => undefined);
  },
};

export type ServerCommands = typeof commands;
serve(commands);
