import { randomUUID } from 'node:crypto';
import { Pool } from 'undici';
import { callers } from '../case.js';
import { AT_ONCE, documentOf, LOOPBACK } from '../settings.js';
import { answerWith } from './helper.js';

/** Requests to a route that answers with `documentOf(bytes)`. One helper serves one route. */
export interface Load {
  readonly port: number;
  readonly calls: number;
  readonly method: 'GET' | 'POST';
  readonly bytes: number;
  /** A POST's idempotency key. Default: a new one for each request. */
  readonly key?: string;
}

let pool: Pool | undefined;
let document: Buffer | undefined;

async function isAnswered({ port, method, bytes, key }: Load): Promise<boolean> {
  pool ??= new Pool(`http://${LOOPBACK}:${port}`, { connections: AT_ONCE });
  document ??= Buffer.from(JSON.stringify(documentOf(bytes)));
  const { statusCode, body } = await pool.request({
    path: '/',
    method,
    ...(method === 'POST' && {
      body: document,
      headers: { 'content-type': 'application/json', 'idempotency-key': key ?? randomUUID() },
    }),
  });
  if (statusCode >= 300) throw new Error(`The route answered ${statusCode}: ${await body.text()}`);
  return document.equals(Buffer.from(await body.arrayBuffer()));
}

answerWith(async (load: Load) => {
  await callers(() => isAnswered(load), true, Math.min(load.calls, AT_ONCE)).run(load.calls);
  return {};
});
