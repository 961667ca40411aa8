import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { breakwaterFetch } from 'nestjs-breakwater';
import { serve } from '../support/child.js';
import { bootRegistry, optionsOf } from '../worlds/client.js';
import { requestsOf } from '../worlds/requests.js';
import type { World } from '../worlds/world.js';
import { listen } from './listen.js';

const BUSY_ROUTE_MS = 10;

async function getterOf(world: World, url: string, isBare: boolean): Promise<() => Promise<Response>> {
  if (isBare) return () => fetch(url, { signal: AbortSignal.timeout(world.methods[0]!.deadline.ms) });
  const registry = await bootRegistry();
  const [options] = optionsOf(world);
  return () => registry.execute('dependency', () => breakwaterFetch(url), options);
}

const commands = {
  openBusyRoute(): Promise<string> {
    return listen((_, response) => {
      for (const endsAt = performance.now() + BUSY_ROUTE_MS; performance.now() < endsAt;);
      response.end();
    });
  },

  /** Gives the share of the world's requests that failed. */
  async play({ world, url, isBare }: { world: World; url: string; isBare: boolean }): Promise<number> {
    const get = await getterOf(world, url, isBare);
    const startedAt = performance.now();
    const served: Promise<boolean>[] = [];
    for (const { atMs } of requestsOf(world)) {
      const earlyMs = startedAt + atMs - performance.now();
      if (earlyMs > 0) await sleep(earlyMs);
      served.push(
        get().then(
          ({ ok }) => ok,
          () => false,
        ),
      );
    }
    return (await Promise.all(served)).filter((ok) => !ok).length / served.length;
  },
};

export type CallerCommands = typeof commands;
serve(commands);
