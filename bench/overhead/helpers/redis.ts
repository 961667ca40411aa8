import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { LOOPBACK } from '../settings.js';

export function redisUnavailable(): string | undefined {
  return spawnSync('redis-server', ['--version']).status === 0 ? undefined : 'redis-server is not installed';
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Gives the port of a server that keeps nothing on disk, and ends with this process. */
export async function startRedis(): Promise<number> {
  const port = await freePort();
  const server = spawn('redis-server', ['--bind', LOOPBACK, '--port', `${port}`, '--save', '']);
  process.on('exit', () => server.kill());
  process.on('SIGTERM', () => process.exit(1));
  return new Promise((resolve, reject) => {
    let output = '';
    server.stdout.on('data', (text) => (output += text).includes('Ready to accept connections') && resolve(port));
    server.on('exit', () => reject(new Error(`redis-server did not start:\n${output}`)));
  });
}
