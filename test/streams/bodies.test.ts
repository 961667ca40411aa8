import type { ServerResponse } from 'node:http';
import { describe, expect, it, vi } from 'vitest';
import { collectGarbage } from '../support/memory.js';
import { answer, type Reply, startServer } from '../support/server.js';
import { liveSubject, STYLES, subject } from '../support/subject.js';
import { advance, errorOf, settle, sleep, track } from '../support/time.js';
import { collect } from './subject.js';

const stall: Reply = (response) => response.writeHead(200).write('{');

function trickle(chunks: number, everyMs: number) {
  async function* bytes() {
    for (let sent = 0; sent < chunks; sent++) yield await sleep(everyMs).then(() => Buffer.from('x'));
  }
  return new Response(bytes());
}

describe.each(STYLES)('a Response returned under a deadline, as %s', (style) => {
  it('fails its reader when its body stalls', async () => {
    const { call } = await subject(style, { deadline: 100 });
    const text = track((await call(() => trickle(1, 60_000))).text());
    await advance(99);
    expect(text.state).toBe('pending');
    await advance(2);
    expect(text.error.code).toBe('DEADLINE_EXCEEDED');
  });

  it('is not cut while it flows, nor for a slow reader', async () => {
    const { call } = await subject(style, { deadline: { ms: 10, idleMs: 100 } });
    const response = await call(() => trickle(50, 90));
    await advance(1000);
    expect((await settle(response.text())).value).toHaveLength(50);
  });
});

describe('a fetched Response under a deadline', () => {
  it.each<[string, (response: Response) => Promise<unknown>]>([
    ['json', (response) => response.json()],
    ['body', (response) => collect(response.body!)],
  ])('closes its socket when %s stalls', async (_, read) => {
    const { url, hits } = await startServer(stall);
    const { call } = await liveSubject('promise', { deadline: { idleMs: 50 } });
    expect((await errorOf(read(await call(() => fetch(url))))).code).toBe('DEADLINE_EXCEEDED');
    await vi.waitFor(() => expect(hits[0]!.closed).toBe(true), 5000);
  });

  it('is still the same Response, which can be cloned and read once', async () => {
    const { url } = await startServer(answer(200, { 'content-type': 'application/json' }, '{"a":1}'));
    const { call } = await liveSubject('promise', { deadline: 5000 });
    const original = await fetch(url);
    const response: Response = await call(() => original);
    expect(response).toBe(original);
    expect([response.url, response instanceof Response, response.bodyUsed]).toEqual([`${url}/`, true, false]);
    expect((await response.clone().blob()).type).toBe('application/json');
    expect([await response.json(), response.bodyUsed]).toEqual([{ a: 1 }, true]);
    await expect(response.text()).rejects.toThrow(TypeError);
  });

  it('throws, and does not seem empty, if its body was used up behind its back', async () => {
    const { call } = await liveSubject('promise', { deadline: 5000 });
    const original = new Response('body');
    const body = original.body!;
    const response: Response = await call(() => original);
    await body.cancel();
    await expect(response.text()).rejects.toThrow(TypeError);
  });

  it('keeps its body for a reader who has let go of the Response', async () => {
    let sending!: ServerResponse;
    const { url } = await startServer((response) => (sending = response).writeHead(200).write('whole'));
    const { call } = await liveSubject('promise', { deadline: 5000 });
    const reader = await call(() => fetch(url)).then((response: Response) => response.body!.getReader());
    await collectGarbage();
    await collectGarbage();
    sending.end();
    expect(Buffer.from((await reader.read()).value ?? []).toString()).toBe('whole');
  });

  it('gets the shortest limit of the methods that it passes through', async () => {
    const { call, registry } = await subject('promise', { deadline: 100 });
    const inner = () => registry.execute('inner', async () => trickle(1, 60_000), { deadline: 30_000 });
    const text = track((await call(inner)).text());
    await advance(101);
    expect(text.error?.code).toBe('DEADLINE_EXCEEDED');
  });
});
