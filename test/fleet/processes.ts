import { stopProcess } from '../support/processes.js';
import { programAt } from '../support/program.js';
import { startRedis } from '../support/redis.js';
import { type Reply, startServer } from '../support/server.js';
import { times } from '../support/time.js';

const replica = programAt('test/fleet/replica.ts');
export const buildReplica = replica.build;

async function startReplica(settings: object) {
  const child = replica.start(settings);
  const logs: string[] = [];
  const url = await new Promise<string>((resolve, reject) => {
    child.on('message', (message: any) => (message.url ? resolve(message.url) : logs.push(message.log)));
    child.on('exit', (code) => reject(new Error(`A replica exited with code ${code}`)));
  });
  const send = async (path: string, method = 'GET') => {
    const response = await fetch(`${url}/${path}`, { method });
    return { status: response.status, text: await response.text() };
  };
  const health = async () => JSON.parse((await send('health')).text).details.circuits;
  return {
    url,
    logs,
    send,
    health,
    call: async () => (await send('balance')).status,
    state: async () => (await health()).dependencies.bank.breaker.state,
    kill: () => stopProcess(child),
  };
}

/** Replicas on Express and Fastify in turn, with one Redis, and a bank whose path is the number of its caller. */
export async function startFleet(size: number, reply: Reply, settings: object = {}) {
  const redis = await startRedis();
  const bank = await startServer(reply);
  // A loaded machine must not pass for a slow Redis.
  const common = { redisPort: redis.port, bankUrl: bank.url, timeoutMs: 10_000, ...settings };
  const start = (index: number) => startReplica({ index, ...common });
  const replicas = await Promise.all(times(size, start));
  return { redis, bank, replicas, start, states: () => Promise.all(replicas.map(({ state }) => state())) };
}
