import axios from 'axios';
import { http, HttpResponse } from 'msw';
import { setupServer } from 'msw/node';
import { breakwaterAxios, breakwaterFetch } from 'nestjs-breakwater';
import { describe, expect, it } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { deadUrl } from '../support/server.js';
import { liveSubject } from '../support/subject.js';

const client = breakwaterAxios(axios.create({ proxy: false }));

describe.each<[string, (url: string, method: string) => Promise<unknown>]>([
  ['breakwaterFetch', (url, method) => breakwaterFetch(url, { method })],
  ['breakwaterAxios', (url, method) => client.request({ url, method })],
])('requests of %s that msw answers', (_, send) => {
  it.each([
    [['POST', 'GET'], 429, ['POST', 'GET']],
    [['GET'], 503, ['GET', 'GET', 'GET']],
  ])('are judged as in production: %j, with a GET that gets %i', async (verbs, status, expected) => {
    const [url, seen] = [await deadUrl(), [] as string[]];
    const server = setupServer(
      http.all(url, ({ request: { method } }) => {
        seen.push(method);
        return new HttpResponse(null, { status: method === 'GET' ? status : 201 });
      }),
    );
    server.listen({ onUnhandledRequest: 'error' });
    afterTest(() => server.close());
    const { call } = await liveSubject('promise', { retry: { delayMs: 0 } });
    await call(async () => {
      let last;
      for (const verb of verbs) last = await send(url, verb);
      return last;
    }).catch(() => undefined);
    expect(seen).toEqual(expected);
  });
});
