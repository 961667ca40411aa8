import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'rolldown';
import { beforeAll, describe, expect, it } from 'vitest';
import { bundle } from '../support/build.js';
import { hasMariadb, hasPostgres, useMariadb, usePostgres } from '../support/databases.js';

const ROOT = resolve(import.meta.dirname, '../..');

/** What every application below starts with. It is valid both as CommonJS and as an ES module. */
const PRELUDE = `
  const { Test } = require('@nestjs/testing');
  const { BreakwaterModule, DependencyRegistry, Retry } = require('./breakwater/index.js');
  const logs = [];
  const logger = { log() {}, error: (line) => logs.push(String(line)), warn: (line) => logs.push(String(line)) };
  const [PG, MY] = [process.env.PG, process.env.MY];
  const compile = (options, providers = []) =>
    Test.createTestingModule({ imports: [BreakwaterModule.forRoot({ defaults: { budget: false }, ...options })], providers })
      .setLogger(logger)
      .compile();
  const boot = async (...args) => (await compile(...args)).init();
  const WRITE = 'create temporary table if not exists seen (id int)';
  const unavailable = () => Promise.reject(Object.assign(new Error(), { code: 'ECONNREFUSED', syscall: 'connect' }));
  async function runsOf(app, work) {
    let runs = 0;
    const body = async () => (runs++, await work(), unavailable());
    await app.get(DependencyRegistry).execute('db', body, { retry: { delayMs: 0 } }).catch(() => {});
    return runs;
  }
  const OPEN = {
    pg: (pg) => new pg.Pool({ connectionString: PG }),
    postgres: (postgres) => ({ query: postgres(PG, { onnotice() {} }).unsafe }),
    'mysql2/promise': (mysql) => mysql.createConnection(MY),
    mariadb: (mariadb) => mariadb.createConnection(MY.replace('mysql', 'mariadb')),
  };
  const LOAD = { require: async (name) => require(name), import: (name) => import(name) };
  const openAll = (how) =>
    Promise.all(Object.entries(OPEN).map(([name, open]) => LOAD[how](name).then((it) => open(it.default ?? it))));
  const writesOf = (app, clients) => Promise.all(clients.map((client) => runsOf(app, () => client.query(WRITE))));
`;

// Each is a process of its own, since a patch lasts as long as its process.
describe.runIf(hasPostgres && hasMariadb)('finding drivers', () => {
  const [postgres, mariadb] = [usePostgres(), useMariadb()];
  let built: string;

  beforeAll(async () => {
    const { folder, remove } = await bundle({ index: 'lib/index.ts', testing: 'lib/testing/index.ts' });
    built = folder;
    return remove;
  });

  /** Runs the body of an async function as an application, and gives what it returns. */
  async function run(body: string, how = 'require', prepare?: (dir: string) => unknown) {
    const dir = mkdtempSync(join(built, 'app-'));
    symlinkSync(built, join(dir, 'breakwater'));
    await prepare?.(dir);
    const main = join(dir, how === 'import' ? 'main.mjs' : 'main.cjs');
    const head =
      how === 'import' ? "const require = (await import('node:module')).createRequire(import.meta.url);" : '';
    const print = '(result) => process.stdout.write(JSON.stringify(result), () => process.exit())';
    writeFileSync(main, `${head}${PRELUDE}; (async () => { ${body} })().then(${print});`);
    const PG = `postgres://postgres@127.0.0.1:${postgres.port}/postgres`;
    const env = { ...process.env, PG, MY: `mysql://root@127.0.0.1:${mariadb.port}/test` };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [main], { cwd: dir, env });
    expect(stderr).toBe('');
    return JSON.parse(stdout);
  }

  /** As pnpm lays a package out. Gives its folder. */
  function install(dir: string, name: string, as = name) {
    const folder = join(dir, `node_modules/.pnpm/${as}/node_modules/${name}`);
    cpSync(join(ROOT, 'node_modules', name), folder, { recursive: true });
    symlinkSync(folder, join(dir, 'node_modules', as));
    return folder;
  }

  describe.each(['require', 'import'])('that are loaded by %s', (how) => {
    it('and connected before the application is made, which is only compiled', async () => {
      const body = `
        const clients = await openAll('${how}');
        await Promise.all(clients.map((client) => client.query('select 1')));
        return writesOf(await compile(), clients);`;
      expect(await run(body, how)).toEqual([1, 1, 1, 1]);
    });

    it('after it has started', async () => {
      expect(await run(`const app = await boot(); return writesOf(app, await openAll('${how}'));`, how)).toEqual([
        1, 1, 1, 1,
      ]);
    });
  });

  it('with no application, under withPolicies', async () => {
    const body = `
      require('@nestjs/common').Logger.overrideLogger(logger);
      const pool = OPEN.pg(require('pg'));
      let runs = 0;
      class Orders { async add() { runs++; await pool.query(WRITE); await unavailable(); } }
      const decorated = Reflect.decorate([Retry({ delayMs: 0 })], Orders.prototype, 'add', Object.getOwnPropertyDescriptor(Orders.prototype, 'add'));
      Object.defineProperty(Orders.prototype, 'add', decorated);
      await require('./breakwater/testing.js').withPolicies(new Orders()).add().catch(() => {});
      return runs;`;
    expect(await run(body)).toBe(1);
  });

  it('patches every copy that it understands, and logs one line for one that it does not', async () => {
    const body = `
      const pools = ['pg', 'pg-again', 'pg-future'].map((name) => OPEN.pg(require(name)));
      const app = await boot();
      return [await writesOf(app, pools), logs.filter((line) => line.includes('not seen'))];`;
    const result = await run(body, 'require', (dir) => {
      install(dir, 'pg', 'pg-again');
      const manifest = join(install(dir, 'pg', 'pg-future'), 'package.json');
      writeFileSync(manifest, JSON.stringify({ ...JSON.parse(readFileSync(manifest, 'utf8')), version: '99.0.0' }));
    });
    expect(result).toEqual([[1, 1, 3], [expect.stringMatching(/writes of pg are not seen.*99\.0\.0.*markWrite/)]]);
  });

  it('sees the writes of a bundled postgres.js by its channel, and its rollbacks too once a provider holds it', async () => {
    const body = `
      const sql = (await import('./bundled.mjs')).default(PG, { onnotice() {} });
      const rolledBack = () => sql.begin((tx) => tx.unsafe(WRITE).then(unavailable));
      const works = [() => sql.unsafe(WRITE), () => sql\`select 1\`, rolledBack];
      const judge = (app) => Promise.all(works.map((work) => runsOf(app, work)));
      return [await judge(await boot()), await judge(await boot({}, [{ provide: 'db', useValue: { client: sql } }]))];`;
    const input = join(ROOT, 'node_modules/postgres/src/index.js');
    const bundleDriver = (dir: string) =>
      build({ input, platform: 'node', output: { file: join(dir, 'bundled.mjs') } });
    expect(await run(body, 'import', bundleDriver)).toEqual([
      [1, 3, 1],
      [1, 3, 3],
    ]);
  });

  it('drivers: false patches nothing', async () => {
    const body = `
      const clients = await openAll('require');
      const owners = [require('pg').Client, require('pg-pool'), require('node:module')].map(({ prototype }) => prototype);
      const methods = () => owners.flatMap((it) => Object.values(Object.getOwnPropertyDescriptors(it)).map(({ value }) => value));
      const before = methods();
      const app = await boot({ drivers: false });
      return [await writesOf(app, clients), methods().every((method, i) => method === before[i])];`;
    expect(await run(body)).toEqual([[3, 3, 3, 3], true]);
  });

  it.each([
    ['before', 'trace(); const clients = await open(); const app = await boot();'],
    ['after', 'const app = await boot(); trace(); const clients = await open();'],
  ])('works beside OpenTelemetry that is set up %s it', async (_, order) => {
    const body = `
      const { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } = require('@opentelemetry/sdk-trace-base');
      const { PgInstrumentation } = require('@opentelemetry/instrumentation-pg');
      const { MySQL2Instrumentation } = require('@opentelemetry/instrumentation-mysql2');
      const spans = new InMemorySpanExporter();
      const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] });
      const trace = () => [new PgInstrumentation(), new MySQL2Instrumentation()].forEach((it) => it.setTracerProvider(provider));
      const open = () => Promise.all(['pg', 'mysql2/promise'].map((name) => OPEN[name](require(name))));
      ${order}
      const reads = await Promise.all(clients.map((client) => runsOf(app, () => client.query('select 1'))));
      const writes = await writesOf(app, clients);
      await provider.forceFlush();
      const count = (verb) => spans.getFinishedSpans().filter(({ name }) => name.toUpperCase().includes(verb)).length;
      return { reads, writes, spans: [count('SELECT'), count('CREATE')] };`;
    expect(await run(body)).toEqual({ reads: [3, 3], writes: [1, 1], spans: [6, 2] });
  });
});
