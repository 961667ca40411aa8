import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { vi } from 'vitest';
import { afterTest } from './cleanup.js';
import { freePort } from './server.js';

/** For `describe.runIf`. */
export const hasRedis = spawnSync('redis-server', ['--version']).status === 0;

if (!hasRedis) {
  if (process.env.CI) throw new Error('redis-server is not on the PATH. Install it: CI may not skip these tests.');
  process.stderr.write('Skipping the tests that need Redis: redis-server is not on the PATH.\n');
}

/** Waits for a condition for as long as a loaded machine may need. */
export const until = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 20_000, interval: 20 });

export async function stopProcess(child: ChildProcess) {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill('SIGKILL');
  await once(child, 'exit');
}

/** A real server on a free loopback port, for one test. It keeps nothing on disk, so it restarts empty. */
export async function startRedis(...flags: string[]) {
  const dir = mkdtempSync(join(tmpdir(), 'breakwater-redis-'));
  let port = 0;
  let child: ChildProcess;

  const launch = () =>
    new Promise<void>((resolve, reject) => {
      child = spawn('redis-server', ['--bind', '127.0.0.1', '--port', `${port}`, '--save', '', '--dir', dir, ...flags]);
      let output = '';
      child.stdout?.on('data', (text) => (output += text).includes('Ready to accept connections') && resolve());
      child.on('exit', () => reject(new Error(`redis-server did not start:\n${output}`)));
    });
  afterTest(async () => {
    await stopProcess(child);
    rmSync(dir, { recursive: true, force: true });
  });
  // Another test file may take the port between finding it and binding it.
  await until(async () => {
    port = await freePort();
    await launch();
  });

  return {
    port,
    connect: (options: RedisOptions = {}) =>
      owned(new Redis({ host: '127.0.0.1', port, retryStrategy: () => 50, ...(options as object) })),
    kill: () => stopProcess(child),
    restart: () => until(launch),
    /** Its connections stay open, and what they send waits. */
    freeze: () => child.kill('SIGSTOP'),
    thaw: () => child.kill('SIGCONT'),
  };
}

export type RedisServer = Awaited<ReturnType<typeof startRedis>>;

/** A cluster of one node, which refuses a script whose keys are in different slots as a larger one does. */
export async function startCluster() {
  const bus = ['--cluster-port', `${await freePort()}`];
  const server = await startRedis('--cluster-enabled', 'yes', '--cluster-announce-ip', '127.0.0.1', ...bus);
  const admin = server.connect();
  await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await until(async () => {
    if (!String(await admin.call('CLUSTER', 'INFO')).includes('cluster_state:ok')) throw new Error('No cluster yet');
  });
  return {
    admin,
    connect: (keyPrefix?: string) => owned(new Cluster([{ host: '127.0.0.1', port: server.port }], { keyPrefix })),
  };
}

function owned<Client extends Redis | Cluster>(client: Client) {
  // Tests stop the server on purpose.
  client.on('error', () => undefined);
  afterTest(() => client.disconnect());
  return client;
}
