import { fork } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { afterTest } from '../support/cleanup.js';
import { startRedis, stopProcess } from '../support/redis.js';
import { type Reply, startServer } from '../support/server.js';
import { times } from '../support/time.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
let built: string;

/** Compiles today's source for the replicas, apart from `dist/`, which may be stale or being rebuilt. */
export function buildReplica() {
  const parent = join(ROOT, 'test/fleet/dist');
  mkdirSync(parent, { recursive: true });
  built = mkdtempSync(join(parent, 'replica-'));
  const { options } = ts.convertCompilerOptionsFromJson(
    { ...JSON.parse(readFileSync(join(ROOT, 'tsconfig.json'), 'utf8')).compilerOptions, module: 'es2022' },
    ROOT,
  );
  const sources = readdirSync(join(ROOT, 'lib'), { recursive: true }).map((name) => `lib/${name}`);
  for (const source of [...sources, 'test/fleet/replica.ts'].filter((name) => name.endsWith('.ts'))) {
    const target = join(built, source.replace(/ts$/, 'js'));
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(target, ts.transpile(readFileSync(join(ROOT, source), 'utf8'), options));
  }
  const exports = { '.': './lib/index.js', './redis': './lib/redis/index.js' };
  writeFileSync(join(built, 'package.json'), JSON.stringify({ name: 'nestjs-breakwater', type: 'module', exports }));
  return () => rmSync(built, { recursive: true, force: true });
}

async function startReplica(settings: object) {
  const child = fork(join(built, 'test/fleet/replica.js'), [JSON.stringify(settings)], { execArgv: [] });
  afterTest(() => stopProcess(child));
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
