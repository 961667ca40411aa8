import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll } from 'vitest';
import { stopProcess } from './processes.js';
import { isOnPath } from './programs.js';
import { freePort } from './server.js';

// Debian's rabbitmq-server on the PATH only starts the system's own node.
const env = { ...process.env, PATH: ['/usr/lib/rabbitmq/bin', process.env.PATH].join(delimiter) };

/** For `describe.runIf`. */
export const hasBroker = (program: 'nats-server' | 'rabbitmq-server' | 'kcat') => isOnPath(program, env);

/** Starts a program, and gives the match once its output shows that it is ready. */
type Launch = (command: string[], ready: RegExp, variables?: object) => Promise<RegExpExecArray>;

/** A server on loopback, for the tests of one `describe`. `start` gives its port. */
function useBroker(start: (launch: Launch, dir: string) => Promise<unknown>) {
  const server = { port: 0 };
  const children: ChildProcess[] = [];
  let dir: string;
  const launch: Launch = ([program, ...args], ready, variables) =>
    new Promise((resolve, reject) => {
      const child = spawn(program!, args, { env: { ...env, ...variables }, cwd: dir });
      children.push(child);
      let output = '';
      const read = (text: Buffer) => {
        const match = ready.exec((output = (output + text).slice(-10_000)));
        if (match) resolve(match);
      };
      for (const stream of [child.stdout, child.stderr]) stream.on('data', read);
      child.on('error', reject).on('exit', () => reject(new Error(`${program} did not start:\n${output}`)));
    });
  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'breakwater-broker-'));
    server.port = Number(await start(launch, dir));
  }, 180_000);
  afterAll(async () => {
    await Promise.all(children.map((child) => stopProcess(child)));
    rmSync(dir, { recursive: true, force: true });
  });
  return server;
}

export const useNats = () =>
  useBroker(async (launch, dir) => {
    const command = ['nats-server', '-a', '127.0.0.1', '-p', '-1', '-js', '-sd', dir];
    return (await launch(command, /client connections on 127\.0\.0\.1:(\d+)[^]*Server is ready/))[1];
  });

/** A stand-in for Kafka: librdkafka's mock cluster, which lasts as long as the kcat that made it. */
export const useKafka = () =>
  useBroker(async (launch) => {
    const command = ['kcat', '-P', '-t', 'unused', '-b', '127.0.0.1', '-X', 'test.mock.num.brokers=1'];
    return (await launch(command, /replaced with 127\.0\.0\.1:(\d+)\s/))[1];
  });

export const useRabbitmq = () =>
  useBroker(async (launch, dir) => {
    const mapperPort = await freePort();
    await launch(['epmd', '-d', '-address', '127.0.0.1', '-port', `${mapperPort}`], /epmd running/);
    const [port, nodePort] = [await freePort(), await freePort()];
    writeFileSync(join(dir, 'plugins'), '[].');
    await launch(['rabbitmq-server'], /Server startup complete/, {
      HOME: dir,
      // The script then becomes the server, so that ending it leaves nothing behind.
      RUNNING_UNDER_SYSTEMD: true,
      ERL_EPMD_PORT: mapperPort,
      ERL_EPMD_ADDRESS: '127.0.0.1',
      ERL_AFLAGS: '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}',
      RABBITMQ_NODENAME: 'breakwater@localhost',
      RABBITMQ_NODE_IP_ADDRESS: '127.0.0.1',
      RABBITMQ_NODE_PORT: port,
      RABBITMQ_DIST_PORT: nodePort,
      RABBITMQ_CONF_ENV_FILE: join(dir, 'none'),
      RABBITMQ_CONFIG_FILE: join(dir, 'none'),
      RABBITMQ_ENABLED_PLUGINS_FILE: join(dir, 'plugins'),
      RABBITMQ_MNESIA_BASE: join(dir, 'data'),
      RABBITMQ_LOG_BASE: dir,
      RABBITMQ_LOGS: '-',
    });
    return port;
  });

/** How many messages a topic of the stand-in holds. It also keeps those of an aborted transaction. */
export async function countInKafka(port: number, topic: string) {
  const partitions = [0, 1, 2, 3].flatMap((partition) => ['-t', `${topic}:${partition}:-1`]);
  const { stdout } = await promisify(execFile)('kcat', ['-b', `127.0.0.1:${port}`, '-Q', ...partitions]);
  return [...stdout.matchAll(/offset (\d+)/g)].reduce((sum, [, offset]) => sum + Number(offset), 0);
}
