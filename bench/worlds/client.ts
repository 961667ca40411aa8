import 'reflect-metadata';
import { channel } from 'node:diagnostics_channel';
import { NestFactory } from '@nestjs/core';
import { BreakwaterModule, currentCall, DependencyRegistry, type ExecuteOptions } from 'nestjs-breakwater';
import type { Reply } from './server.js';
import type { World } from './world.js';

/** Calls one method at one replica. `ask` gives the server's reply to each attempt. */
export type Client = (replica: number, method: number, ask: () => Reply) => Promise<void>;

class WorldModule {}

export async function bootRegistry(): Promise<DependencyRegistry> {
  const root = { module: WorldModule, imports: [BreakwaterModule.forRoot()] };
  const app = await NestFactory.createApplicationContext(root, { logger: false, abortOnError: false });
  return app.get(DependencyRegistry);
}

/** For each method, the world's policies with no numbers but the deadline. */
export function optionsOf({ methods, policies }: World): ExecuteOptions[] {
  const chosen = Object.fromEntries(policies.map((name) => [name, name === 'retry' ? { idempotent: true } : true]));
  return methods.map(({ deadline }, index) => ({ ...chosen, deadline, operation: `m${index}` }));
}

/** Replicas share nothing, so each is a dependency of its own. */
export async function clientOf(world: World): Promise<Client> {
  const registry = await bootRegistry();
  const options = optionsOf(world);
  const send = world.capacity.kind === 'quota' && world.capacity.says === 'headers' ? sendOverWire : wait;
  return (replica, method, ask) => registry.execute(`replica-${replica}`, async () => send(ask()), options[method]!);
}

function wait(reply: Reply): Promise<void> {
  const call = currentCall()!;
  return new Promise((resolve, reject) => {
    const end = (): void => (reply.status === 200 ? resolve() : reject(errorOf(reply)));
    if (reply.afterMs < Infinity) setTimeout(end, reply.afterMs);
    // A signal costs more than all the rest of a call, and most attempts are never aborted.
    if (reply.afterMs >= call.remainingMs) call.signal.addEventListener('abort', () => reject(call.signal.reason));
  });
}

/** The headers of a success reach the library only as undici reports them. */
async function sendOverWire(reply: Reply): Promise<void> {
  if (!reply.headers) return wait(reply);
  const request = { method: 'GET', origin: 'http://vendor', path: '/', headers: [] };
  channel('undici:request:create').publish({ request });
  try {
    await wait({ ...reply, status: 200 });
  } catch (error) {
    channel('undici:request:error').publish({ request, error });
    throw error;
  }
  const response = { statusCode: reply.status, headers: Object.entries(reply.headers).flat() };
  channel('undici:request:headers').publish({ request, response });
  channel('undici:request:trailers').publish({ request, trailers: [] });
  if (reply.status !== 200) throw errorOf(reply);
}

function errorOf({ status, headers = {} }: Reply): Error {
  return Object.assign(new Error(String(status)), typeof status === 'number' ? { status, headers } : { code: status });
}
