import { execFile, spawn } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll } from 'vitest';
import { stopProcess } from './processes.js';
import { hasProgram } from './programs.js';
import { until } from './redis.js';
import { freePort } from './server.js';

// Debian keeps PostgreSQL's programs, and MariaDB's server, off an ordinary user's PATH.
const POSTGRES_ROOT = '/usr/lib/postgresql';
const versions = existsSync(POSTGRES_ROOT) ? readdirSync(POSTGRES_ROOT) : [];
const PATH = [process.env.PATH, '/usr/sbin', ...versions.map((version) => join(POSTGRES_ROOT, version, 'bin'))];
const env = { ...process.env, PATH: PATH.join(delimiter) };

/** For `describe.runIf`. */
export const hasPostgres = hasProgram('postgres', env);
export const hasMariadb = hasProgram('mariadbd', env);

/** Neither server runs as root. */
const NOBODY = 65534;
const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};

type Command = [program: string, ...args: string[]];

/** A real server on a free loopback port, for the tests of one `describe`. */
function useServer(init: (dir: string) => Command, run: (dir: string, port: number) => Command, ready: string) {
  const server = { port: 0 };
  let dir: string;
  let child: ReturnType<typeof spawn>;
  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'breakwater-db-'));
    if (user.uid) chownSync(dir, user.uid, user.gid);
    const options = { env, cwd: dir, ...user };
    const [program, ...args] = init(dir);
    await promisify(execFile)(program, args, options);
    // Another test file may take the port between finding it and binding it.
    await until(async () => {
      const [daemon, ...flags] = run(dir, (server.port = await freePort()));
      await new Promise((resolve, reject) => {
        let output = '';
        child = spawn(daemon, flags, options);
        child.stderr?.on('data', (text) => (output += text).includes(ready) && resolve(undefined));
        child.on('exit', () => reject(new Error(`${daemon} did not start:\n${output}`)));
      });
    });
  }, 120_000);
  afterAll(async () => {
    // PostgreSQL's immediate shutdown, which also ends its children and frees its shared memory.
    if (child) await stopProcess(child, child.spawnfile === 'postgres' ? 'SIGQUIT' : 'SIGKILL');
    rmSync(dir, { recursive: true, force: true });
  });
  return server;
}

export const usePostgres = () =>
  useServer(
    (dir) => ['initdb', '-D', dir, '-U', 'postgres', '-A', 'trust', '--no-sync', '--locale=C'],
    (dir, port) => [
      'postgres',
      '-D',
      dir,
      '-k',
      dir,
      '-h',
      '127.0.0.1',
      '-p',
      `${port}`,
      '-F',
      '--deadlock_timeout=20',
    ],
    'ready to accept connections',
  );

const MARIADB = (dir: string) => ['--no-defaults', `--datadir=${dir}`, '--innodb-log-file-size=4M'];

export const useMariadb = () =>
  useServer(
    (dir) => ['mariadb-install-db', ...MARIADB(dir), '--auth-root-authentication-method=normal'],
    (dir, port) => [
      'mariadbd',
      ...MARIADB(dir),
      `--socket=${dir}/socket`,
      '--bind-address=127.0.0.1',
      `--port=${port}`,
    ],
    'ready for connections',
  );
