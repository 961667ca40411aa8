import { Pool, type PoolConfig } from 'pg';

const CONNECT_MS = 10_000;

/** A PostgreSQL that answers. */
export interface Database {
  readonly pool: Pool;
  close(): Promise<void>;
}

/** The server at `url`, or else one that runs in this process and keeps nothing. */
export async function openDatabase(url?: string): Promise<Database> {
  if (!url) return embedDatabase();
  const pool = poolOf({ connectionString: url });
  try {
    await pool.query('SELECT 1');
    return { pool, close: () => pool.end() };
  } catch (cause) {
    await pool.end();
    throw new Error(`Could not connect to DATABASE_URL (${cause}). Start PostgreSQL, or unset it to embed one.`, {
      cause,
    });
  }
}

/** PGlite is PostgreSQL as WebAssembly. It is served on loopback, so that the shop uses `pg` either way. */
async function embedDatabase(): Promise<Database> {
  const { PGlite } = await import('@electric-sql/pglite');
  const { PGLiteSocketServer } = await import('@electric-sql/pglite-socket');
  const db = await PGlite.create();
  // The second is for a new connection that arrives while the last one is closing.
  const server = new PGLiteSocketServer({ db, host: '127.0.0.1', port: 0, maxConnections: 2 });
  await server.start();
  // It has one session, in which the statements of two connections would be mixed up.
  const pool = poolOf({
    connectionString: `postgres://postgres@${server.getServerConn()}/postgres?sslmode=disable`,
    max: 1,
  });
  async function close(): Promise<void> {
    await pool.end();
    await server.stop();
    await db.close();
  }
  return { pool, close };
}

function poolOf(config: PoolConfig): Pool {
  // Without a listener, an idle connection that breaks would end the process.
  return new Pool({ ...config, connectionTimeoutMillis: CONNECT_MS }).on('error', () => undefined);
}
