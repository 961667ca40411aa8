import { once } from 'node:events';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { createVitest } from 'vitest/node';

/** Time for a file to load the clients that it tests. */
const LOAD_MS = 6000;

/** Runs tests against the instrumented sources in one worker process, and replaces it when asked or when it hangs. */
export async function startHost(sources) {
  // From Node 22, a new worker then starts sooner.
  process.env.NODE_COMPILE_CACHE ??= resolve('reports/mutation/compiled');
  const socket = join(tmpdir(), `breakwater-mutation-${process.pid}`);
  const server = createServer().listen(socket);
  const vitest = await createVitest(
    'test',
    {
      config: 'test/mutation.config.js',
      runner: join(import.meta.dirname, 'worker.js'),
      pool: 'forks',
      watch: false,
      cache: false,
      reporters: [{}],
      provide: { socket },
    },
    { plugins: [{ name: 'mutants', enforce: 'pre', load: (path) => sources.get(relative('.', path)) }] },
  );
  await vitest.standalone();
  const specifications = await vitest.globTestSpecifications();
  let worker;

  async function start() {
    const ended = vitest.runTestSpecifications(specifications.slice(0, 1));
    const [connection] = await once(server, 'connection', { signal: AbortSignal.timeout(60_000) });
    const lines = createInterface({ input: connection })[Symbol.asyncIterator]();
    const read = async () => JSON.parse((await lines.next().catch(() => ({}))).value ?? 'null');
    return { ended, connection, read, pid: await read() };
  }

  async function stop() {
    if (!worker) return;
    const { pid, connection, ended } = worker;
    worker = undefined;
    if (!connection.readableEnded && !connection.destroyed) process.kill(pid, 'SIGKILL');
    await ended;
  }

  async function run(job, limitMs) {
    worker ??= await start();
    worker.connection.write(`${JSON.stringify(job)}\n`);
    const watchdog = setTimeout(() => process.kill(worker.pid, 'SIGKILL'), limitMs + LOAD_MS);
    const result = await worker.read();
    clearTimeout(watchdog);
    if (result) return result;
    await worker.ended;
    worker = undefined;
    return { failure: { reason: 'The process hung or crashed' } };
  }

  async function close() {
    await stop();
    server.close();
    await vitest.close();
  }

  return { testFiles: specifications.map(({ moduleId }) => relative('.', moduleId)).sort(), run, stop, close };
}
