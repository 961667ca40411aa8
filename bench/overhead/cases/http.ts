import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { Agent } from 'node:http';
import { callers, type Case, overHttp, type Subject } from '../case.js';
import { startHelper } from '../helpers/helper.js';
import type { ServerReport } from '../helpers/server.process.js';
import { AT_ONCE, documentOf, LOOPBACK, TIMEOUT_MS } from '../settings.js';
import { ours } from '../subjects/ours.js';

type Document = ReturnType<typeof documentOf>;
/** What a caller adds by hand when there is no adapter to do it. */
type ByHand = { signal?: AbortSignal; headers?: Record<string, string> };
type Send = (url: string, body: object | undefined, byHand?: ByHand) => Promise<Document>;

const CLIENTS = {
  async fetch(adapted: boolean): Promise<Send> {
    const send = adapted ? (await import('nestjs-breakwater')).breakwaterFetch : fetch;
    return async (url, body, byHand) => {
      const post = body && {
        method: 'POST',
        body: JSON.stringify(body),
        headers: { 'content-type': 'application/json', ...byHand?.headers },
      };
      const response = await send(url, post ? { ...byHand, ...post } : byHand);
      return (await response.json()) as Document;
    };
  },
  async axios(adapted: boolean): Promise<Send> {
    const { default: axios } = await import('axios');
    const instance = axios.create({ httpAgent: new Agent({ keepAlive: true }), proxy: false });
    if (adapted) (await import('nestjs-breakwater')).breakwaterAxios(instance);
    return async (url, body, byHand) =>
      (await (body ? instance.post(url, body, byHand) : instance.get(url, byHand))).data;
  },
};

interface Exchange {
  readonly name: string;
  readonly label: string;
  /** Of the response. */
  readonly bytes: number;
  readonly body?: object;
}

const EXCHANGES: Exchange[] = [
  { name: 'get', label: 'a small GET', bytes: 100 },
  { name: 'post', label: 'a keyed POST', bytes: 100, body: documentOf(100) },
  { name: '1mb', label: 'a 1 MB response', bytes: 1_000_000 },
];

async function prepare(client: keyof typeof CLIENTS, { bytes, body }: Exchange, adapted: boolean): Promise<Subject> {
  const askServer = startHelper<ServerReport>('server.process.js');
  const send = await CLIENTS[client](adapted);
  const url = `http://${LOOPBACK}:${(await askServer({})).port}/${bytes}`;
  const expected = documentOf(bytes).items.length;
  const countItems = async (byHand?: ByHand): Promise<number> => (await send(url, body, byHand)).items.length;
  const byHand = (): ByHand => ({
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...(body && { headers: { 'idempotency-key': randomUUID() } }),
  });
  const subject = adapted
    ? await ours({ call: (app) => (body ? app.client.keyed(countItems) : app.client.all(countItems)), expected })
    : callers(() => countItems(byHand()), expected);
  return {
    ...subject,
    async check(calls) {
      const { requests, withDeadline, withKey, connections } = await askServer({});
      assert.deepEqual([requests, withDeadline, withKey], [calls, adapted ? calls : 0, body ? calls : 0]);
      // fetch may open a second connection before it sees that a caller's first is free.
      assert.ok(connections <= 3 * AT_ONCE, `${connections} connections were opened.`);
      await subject.check?.(calls);
    },
  };
}

export const HTTP = (['fetch', 'axios'] as const).flatMap((client) =>
  EXCHANGES.map((exchange): Case => ({
    name: `${client}-${exchange.name}`,
    label: `\`${client === 'fetch' ? 'breakwaterFetch' : 'breakwaterAxios'}\` in four decorators, ${exchange.label}`,
    pace: overHttp(exchange.bytes),
    prepare: () => prepare(client, exchange, true),
    against: [
      {
        name: `bare-${client}-${exchange.name}`,
        label: `${client} with a timeout signal`,
        pace: overHttp(exchange.bytes),
        prepare: () => prepare(client, exchange, false),
        target: 1.15,
      },
    ],
  })),
);
