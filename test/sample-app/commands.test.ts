import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { hasPostgres, usePostgres } from '../support/databases.js';
import { hasRedis, startRedis } from '../support/redis.js';
import { freePort, startServer } from '../support/server.js';

const SOURCES = [
  'lib',
  'sample-app',
  'scripts',
  'package.json',
  'nest-cli.json',
  'tsconfig.json',
  'tsconfig.build.json',
];
const PATIENT = { timeout: 120_000 };

// Built in a copy, because the build empties dist/, which other tests may be reading.
let checkout: string;

beforeAll(async () => {
  checkout = await mkdtemp(join(tmpdir(), 'breakwater-sample-'));
  for (const source of SOURCES) await cp(source, join(checkout, source), { recursive: true });
  await symlink(resolve('node_modules'), join(checkout, 'node_modules'), 'junction');
  await promisify(execFile)('npm run -s build:sample', { cwd: checkout, shell: true });
}, 300_000);

afterAll(() => rm(checkout, { recursive: true, force: true }));

// The embedded database takes seconds to start, so only the tests that ask for it have it.
const postgres = hasPostgres ? usePostgres() : undefined;
const EMBEDDED = { DATABASE_URL: '' };

function run(script: 'main' | 'demo', env: Record<string, string> = {}) {
  const DATABASE_URL = postgres ? `postgres://postgres@127.0.0.1:${postgres.port}/postgres` : '';
  const child = spawn(process.execPath, [`sample-app/dist/${script}.js`], {
    cwd: checkout,
    env: { ...process.env, PORT: '0', REDIS_URL: '', DATABASE_URL, NO_COLOR: '1', ...env },
  });
  afterTest(() => child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  const ended = once(child, 'close').then(([code]) => ({ code, output }));
  const welcome = () =>
    expect
      .poll(() => output, PATIENT)
      .toContain('Ctrl+C')
      .then(() => output);
  return { child, ended, welcome };
}

describe('npm run demo', PATIENT, () => {
  it('plays the whole story, and exits', async () => {
    const { code, output } = await run('demo', EMBEDDED).ended;

    for (const line of [
      /checkouts paid +10 of 10/,
      /request 2 carried +attempt 2, \d+ ms left, key \w+/,
      /charges made +1 for/,
      /most slots in use +5 of 5/,
      /searches answered live meanwhile +10 of 10/,
      /requests that reached payments +0/,
      /\/health +200 degraded, open: payments/,
      /closed after 1 probe/,
      /checkouts paid meanwhile +10 of 10/,
      /since the start +(\d+)\n.+rows in the database +\1, \1 paid\n.+charges at payments +\1\n/,
      /searches answered from the cache +10 of 10/,
      /plain retry loops +243\n/,
      /breakwaterFetch +3\n/,
    ]) {
      expect(output).toMatch(line);
    }
    expect(code).toBe(0);
  });

  it.runIf(hasRedis)('plays it on Redis when REDIS_URL is set, and leaves only keys that expire', async () => {
    const redis = await startRedis();
    const { code, output } = await run('demo', { REDIS_URL: `redis://127.0.0.1:${redis.port}` }).ended;

    expect({ code, output }).toEqual({ code: 0, output: expect.stringContaining('All of it happened') });
    const client = redis.connect();
    const keys = await client.keys('*');
    expect(keys).toContainEqual(expect.stringMatching(/demo-.+:payments/));
    expect(await Promise.all(keys.map((key) => client.pttl(key)))).not.toContain(-1);
  });

  it('exits with 1 when the shop has lost its idempotency key', async () => {
    const file = join(checkout, 'sample-app/dist/shop/payments.client.js');
    const original = await readFile(file, 'utf8');
    afterTest(() => writeFile(file, original));
    await writeFile(file, original.replace(/idempotencyKey: [^}]+/, ''));

    expect(await run('demo').ended).toEqual({ code: 1, output: expect.stringContaining('The story did not happen') });
  });
});

describe('npm start', PATIENT, () => {
  it('listens on PORT, and prints curl lines that work', async () => {
    const port = await freePort();
    const lines = (await run('main', { ...EMBEDDED, PORT: String(port) }).welcome()).match(/curl .+/g) ?? [];

    expect(lines).toHaveLength(6);
    for (const line of lines) {
      const [url = ''] = /http:[^\s']+/.exec(line) ?? [];
      const form = [...line.matchAll(/-d (\S+)/g)].map(([, field]) => field).join('&');
      const init = form ? { method: 'POST', body: new URLSearchParams(form) } : { method: /-X (\w+)/.exec(line)?.[1] };
      expect(new URL(url).host).toBe(`127.0.0.1:${port}`);
      expect((await fetch(url, init)).ok, line).toBe(true);
    }
  });

  it.each(['SIGINT', 'SIGTERM'] as const)('stops cleanly on %s, with a call hanging', async (signal) => {
    const { child, ended, welcome } = run('main', signal === 'SIGINT' ? EMBEDDED : {});
    const [url] = /http:\S+/.exec(await welcome()) ?? [];
    await fetch(`${url}/services/search/hung`, { method: 'PUT' });
    const hanging = fetch(`${url}/search?q=rope`).catch(() => undefined);
    const slots = async () => ((await (await fetch(`${url}/dependencies`)).json()) as any).search.bulkhead.active;
    await expect.poll(slots, PATIENT).toBe(1);

    child.kill(signal);
    expect(await ended).toEqual({ code: 0, output: expect.not.stringContaining('ERROR') });
    await hanging;
  });

  it.runIf(hasRedis)('runs on Redis when REDIS_URL is set, and lets go of it to stop', async () => {
    const redis = await startRedis();
    const { child, ended, welcome } = run('main', { REDIS_URL: `redis://127.0.0.1:${redis.port}` });
    const [, url] = /in Redis.+(http:\S+)/.exec(await welcome()) ?? [];
    await fetch(`${url}/checkout`, { method: 'POST', body: new URLSearchParams('id=1&cents=1') });
    expect(await redis.connect().keys('*sample:payments*:answer')).toHaveLength(1);

    child.kill('SIGTERM');
    expect((await ended).code).toBe(0);
  });

  it('says what to do when Redis is not there, and keeps its password out of the message', async () => {
    const { code, output } = await run('main', { REDIS_URL: `redis://:sesame@127.0.0.1:${await freePort()}` }).ended;

    expect({ code, output }).toEqual({ code: 1, output: expect.stringMatching(/ECONNREFUSED.+Start Redis, or unset/) });
    expect(output).not.toContain('sesame');
  });

  it.runIf(hasPostgres)('keeps its orders at DATABASE_URL, so that a restart charges none again', async () => {
    async function payAndStop() {
      const { child, ended, welcome } = run('main');
      const [, url] = /in PostgreSQL.+(http:\S+)/.exec(await welcome()) ?? [];
      const response = await fetch(`${url}/checkout`, { method: 'POST', body: new URLSearchParams('id=kept&cents=1') });
      const receipt = await response.json();
      child.kill('SIGTERM');
      return { receipt, code: (await ended).code };
    }
    const first = await payAndStop();

    expect(first).toEqual({ receipt: { chargeId: expect.any(String), cents: 1 }, code: 0 });
    expect(await payAndStop()).toEqual(first);
  });

  it('says what to do when PostgreSQL is not there, and keeps its password out of the message', async () => {
    const { code, output } = await run('main', { DATABASE_URL: `postgres://a:sesame@127.0.0.1:${await freePort()}` })
      .ended;

    expect({ code, output }).toEqual({ code: 1, output: expect.stringMatching(/ECONNREFUSED.+Start PostgreSQL/) });
    expect(output).not.toContain('sesame');
  });

  it('says what to do when its port is taken', async () => {
    const { port } = new URL((await startServer()).url);

    expect(await run('main', { PORT: port }).ended).toEqual({
      code: 1,
      output: expect.stringContaining(`Port ${port} is taken. Set PORT`),
    });
  });

  it.each([
    ['PORT', 'http'],
    ['PORT', '70000'],
    ['REDIS_URL', 'yes'],
    ['DATABASE_URL', 'mysql://127.0.0.1/shop'],
  ])('says what to do when %s is %s', async (name, value) => {
    expect(await run('main', { [name]: value }).ended).toEqual({
      code: 1,
      output: expect.stringMatching(`^${name} must be .+\n$`),
    });
  });
});
