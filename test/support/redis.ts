import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { expect, vi } from 'vitest';
import { afterTest } from './cleanup.js';
import { stopProcess } from './processes.js';
import { hasProgram } from './programs.js';
import { freePort } from './server.js';

/** For `describe.runIf`. */
export const hasRedis = hasProgram('redis-server');

/** Waits for a condition for as long as a loaded machine may need. */
export const until = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 20_000, interval: 20 });

/** A real server on a free loopback port, for one test. It keeps nothing on disk, so it restarts empty. */
export const startRedis = (...flags: string[]) => startProcess(flags);

async function startProcess(flags: string[], sentinelConfig?: string) {
  const dir = mkdtempSync(join(tmpdir(), 'breakwater-redis-'));
  let port = 0;
  let child: ChildProcess;

  const launch = () =>
    new Promise<void>((resolve, reject) => {
      const config = join(dir, 'redis.conf');
      writeFileSync(config, sentinelConfig ?? 'save ""\nrepl-diskless-sync-delay 0');
      child = spawn('redis-server', [config, '--bind', '127.0.0.1', '--port', `${port}`, '--dir', dir, ...flags]);
      let output = '';
      child.stdout?.on('data', (text) => /Ready to accept connections|\+monitor/.test((output += text)) && resolve());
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

const serverOn = ({ port }: RedisServer) => ({ host: '127.0.0.1', port });

/** Waits until this many replicas have their copy, and are being sent what follows. */
export async function replicated(primary: RedisServer, count: number) {
  const admin = primary.connect();
  await until(async () => {
    await admin.publish('replicated', '');
    expect(await admin.wait(count, 100)).toBe(count);
  });
  admin.disconnect();
}

/** A primary and its replicas. */
export async function startReplicated(count: number) {
  const primary = await startRedis();
  const replicas: RedisServer[] = [];
  while (replicas.length < count) replicas.push(await startRedis('--replicaof', '127.0.0.1', `${primary.port}`));
  await replicated(primary, count);
  return { primary, replicas };
}

/** The same, with a Sentinel that watches them. */
export async function startSentinel(count: number) {
  const { primary, replicas } = await startReplicated(count);
  const config = [
    `sentinel monitor main 127.0.0.1 ${primary.port} 1`,
    'sentinel down-after-milliseconds main 2000',
    'sentinel failover-timeout main 5000',
  ];
  const sentinel = await startProcess(['--sentinel'], config.join('\n'));
  const admin = sentinel.connect();
  await until(async () => {
    const known = JSON.stringify(await admin.call('SENTINEL', 'REPLICAS', 'main'));
    expect(known.match(/"master-link-status"\W+ok/g)).toHaveLength(count);
  });
  return {
    primary,
    replicas,
    admin,
    connect: () => owned(new Redis({ sentinels: [serverOn(sentinel)], name: 'main' })),
  };
}

async function startNode() {
  const bus = await freePort();
  const flags = ['--cluster-enabled', 'yes', '--cluster-announce-ip', '127.0.0.1', '--cluster-port', `${bus}`];
  // A replica that loses an election stands again only after four of these, which by default is a minute.
  const server = await startRedis(...flags, '--cluster-node-timeout', '5000');
  return { ...server, bus, admin: server.connect() };
}

/** Even with one node, it refuses a script whose keys are in different slots. The first primary may have a replica. */
export async function startCluster({ primaries = 1, hasReplica = false } = {}) {
  const nodes: Awaited<ReturnType<typeof startNode>>[] = [];
  while (nodes.length < primaries + Number(hasReplica)) nodes.push(await startNode());
  const first = nodes[0]!;
  const firstSlotOf = (index: number) => Math.floor((16384 * index) / primaries);
  for (const [index, { admin }] of nodes.entries()) {
    if (index < primaries) await admin.call('CLUSTER', 'ADDSLOTSRANGE', firstSlotOf(index), firstSlotOf(index + 1) - 1);
    await admin.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    for (const { port, bus } of nodes.slice(0, index)) await admin.call('CLUSTER', 'MEET', '127.0.0.1', port, bus);
  }
  const replica = nodes[primaries];
  if (replica) await until(async () => replica.admin.cluster('REPLICATE', await first.admin.cluster('MYID')));
  for (const { admin } of nodes) {
    await until(async () => {
      expect(await admin.cluster('INFO')).toContain('cluster_state:ok');
      if (replica) expect(await admin.cluster('NODES')).toContain('slave');
    });
  }
  if (replica) await replicated(first, 1);
  return {
    primary: first,
    replica: replica!,
    admin: first.admin,
    connect: (keyPrefix?: string) => owned(new Cluster(nodes.map(serverOn), { keyPrefix })),
  };
}

function owned<Client extends Redis | Cluster>(client: Client) {
  // Tests stop the server on purpose.
  client.on('error', () => undefined);
  afterTest(() => client.disconnect());
  return client;
}
