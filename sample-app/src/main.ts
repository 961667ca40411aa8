import { readDatabaseUrl, readPort, readRedisUrl } from './environment.js';
import { startSample } from './sample.js';
import { MODES } from './services/fault-switch.js';

const welcome = (url: string, store: string, database: string): string => `
The shop is up, with its state in ${store} and its orders in ${database}. Watch it live at ${url}

Use it:
  curl '${url}/search?q=rope'
  curl ${url}/checkout -d id=order-1 -d cents=1999

Break payments or search (${MODES.join(', ')}):
  curl -X PUT ${url}/services/search/dead

Start a flash sale, with twice the visitors that the shop can serve:
  curl -X PUT ${url}/sale/on

See what the shop makes of it:
  curl ${url}/health
  curl ${url}/dependencies

Ctrl+C stops it.
`;

try {
  const redisUrl = readRedisUrl();
  const database = readDatabaseUrl();
  const sample = await startSample({ port: readPort(), redisUrl, database, logger: ['warn', 'error'] });
  // Not enableShutdownHooks: the first of the three applications to close would end the process.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void sample.close());
  console.log(welcome(sample.shop.url, redisUrl ? 'Redis' : 'memory', database ? 'PostgreSQL' : 'PGlite'));
} catch (error) {
  const { code, port, message } = error as Error & { code?: string; port?: number };
  console.error(code === 'EADDRINUSE' ? `Port ${port} is taken. Set PORT to another, or to 0 for any.` : message);
  process.exitCode = 1;
}
