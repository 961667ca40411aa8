import { Readable } from 'node:stream';
import { Injectable } from '@nestjs/common';
import {
  Bulkhead,
  Cached,
  currentCall,
  Deadline,
  Dependency,
  markWrite,
  Resilient,
  withCallContext,
} from 'nestjs-breakwater';
import { BehaviorSubject, firstValueFrom, lastValueFrom, type Observable, of, take, toArray } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { boot, bootService } from '../support/app.js';
import { connectionReset, httpError, refused } from '../support/errors.js';
import { ourLogs } from '../support/logs.js';
import { type Style, STYLES, subject } from '../support/subject.js';
import { advance, errorOf, fakeClock, never, settle, sleep, times, track } from '../support/time.js';

/** A cached method whose key and work a test can change between calls. */
async function cached(cache = {}, policies = {}, style: Style = 'promise', options = undefined) {
  const next = { key: 'k' as any };
  const built = await subject(
    style,
    { operation: 'read', cache: { key: () => next.key, ...cache }, ...policies },
    options,
  );
  const get = (work, key: unknown = 'k') => ((next.key = key), built.call(work));
  return { ...built, get };
}

const after = (ms: number, value: unknown) => vi.fn(() => sleep(ms).then(() => value));
const failing = (error: unknown = refused()) => vi.fn(() => Promise.reject(error));

describe.each(STYLES)('@Cached, as %s', (style) => {
  it('joins 1,000 callers in one call, and by default keeps nothing', async () => {
    const { get, dep } = await cached({}, { deadline: 1000 }, style);
    const work = after(50, { price: 1 });
    const { value } = await settle(Promise.all(times(1000, () => get(work))));
    expect(value).toEqual(times(1000, () => ({ price: 1 })));
    expect(new Set(value).size).toBe(1000);
    expect(work).toHaveBeenCalledTimes(1);
    expect((await settle(get(after(50, 'new')))).value).toBe('new');
    expect(dep.snapshot().cache).toEqual({ entries: 0, hits: 0, misses: 2, joined: 999, stale: 0 });
  });

  it('serves a value for ttlMs, and for staleMs more in place of a failure', async () => {
    const { get, eventsOf } = await cached({ ttlMs: 100, staleMs: '1s' }, {}, style);
    await get(async () => 'good');
    await advance(50);
    expect(await get(never)).toBe('good');
    await advance(950);
    const error = refused();
    expect(await get(failing(error))).toBe('good');
    expect(eventsOf('cache-stale')).toMatchObject([{ ageMs: 1000, error }]);
    await advance(100);
    expect(await errorOf(get(failing(error)))).toBe(error);
  });
});

describe('callers that share a call', () => {
  it('leave by their own signals and deadlines, and the work stops with the last', async () => {
    const { get } = await cached();
    let signal: AbortSignal;
    const work = vi.fn(() => ((signal = currentCall().signal), never()));
    const controller = new AbortController();
    const first = track(withCallContext({ timeoutMs: 100 }, () => get(work)));
    const second = track(withCallContext({ signal: controller.signal }, () => get(work)));
    await advance(200);
    expect([first.error.code, second.state, signal.aborted]).toEqual(['DEADLINE_EXCEEDED', 'pending', false]);
    controller.abort('left');
    await advance();
    expect([second.error, signal.aborted, work.mock.calls.length]).toEqual(['left', true, 1]);
  });

  it('each get the whole of the method’s deadline', async () => {
    const { get } = await cached({}, { deadline: 1000 });
    const first = track(get(never));
    await advance(800);
    const late = track(get(after(300, 'served')));
    await advance(600);
    expect([first.error.code, late.value]).toEqual(['DEADLINE_EXCEEDED', 'served']);

    track(get(never));
    await advance(500);
    const hopeless = track(get(never));
    await advance(999);
    expect(hopeless.state).toBe('pending');
    await advance(1);
    expect(hopeless.error.code).toBe('DEADLINE_EXCEEDED');
  });

  it('do not fail because the first one’s own signal stopped the work', async () => {
    const { get } = await cached();
    const first = track(get(() => sleep(10).then(() => Promise.reject(new DOMException('left', 'AbortError')))));
    expect((await settle(get(after(10, 'served')))).value).toBe('served');
    expect(first.error.name).toBe('AbortError');
  });

  it('stop joining a call that hangs, even with no deadline', async () => {
    const { get } = await cached();
    track(get(never));
    await advance(10_000);
    expect(await get(async () => 'served')).toBe('served');
  });

  it('do not wait behind a lower priority', async () => {
    const { get } = await cached();
    track(withCallContext({ wait: true }, () => get(never)));
    expect(await get(async () => 'served')).toBe('served');
  });

  it('are one call each in the traffic, and a hit is no attempt', async () => {
    const { get, registry, dep } = await cached({ ttlMs: 1000 }, { breaker: true });
    const seen = [];
    registry.traffic.subscribe(({ type, outcome }) => seen.push(`${type} ${outcome}`));
    await settle(Promise.all(times(2, () => get(after(10, 1)))));
    await get(never);
    expect(seen).toEqual(['attempt success', 'call success', 'call success', 'call cached']);
    expect(dep.snapshot().breaker.calls).toBe(1);
  });
});

describe('a key in demand', () => {
  it('is refreshed once before it expires, so no caller waits', async () => {
    const { get } = await cached({ ttlMs: 1000 });
    let version = 0;
    const work = vi.fn(() => sleep(150).then(() => ++version));
    await settle(get(work));
    for (let ms = 0; ms < 5000; ms += 10) {
      const hit = track(get(work));
      await advance();
      expect(hit.value).toBe(version);
      await advance(10);
    }
    expect(work).toHaveBeenCalledTimes(7);
  });

  it('is not refreshed on every hit while that fails', async () => {
    const { get } = await cached({ ttlMs: 1000 });
    await get(async () => 'good');
    const work = failing();
    for (let ms = 0; ms < 990; ms++) await get(work).then(() => advance(1));
    expect(work.mock.calls.length).toBeLessThan(8);
  });
});

describe('a stale value', () => {
  async function stale(policies = {}, cache = {}) {
    const built = await cached({ staleMs: 60_000, ...cache }, policies);
    await built.get(async () => ({ name: 'rope' }));
    return built;
  }

  it('comes before a fallback, and can be marked with its age', async () => {
    const { get } = await stale({ fallback: () => 'spare' }, { onStale: (value, { ageMs }) => ({ ...value, ageMs }) });
    await advance(1234);
    expect(await get(failing())).toEqual({ name: 'rope', ageMs: 1234 });
    expect(await get(failing(), 'other')).toBe('spare');
  });

  it('answers at the method’s deadline, and at its caller’s', async () => {
    const { get } = await stale({ deadline: 1000 });
    expect((await settle(get(never))).value).toEqual({ name: 'rope' });
    const hurried = track(withCallContext({ timeoutMs: 50 }, () => get(never)));
    await advance(50);
    expect(hurried.value).toEqual({ name: 'rope' });
  });

  it('answers at once while the circuit is open, and while another caller probes', async () => {
    const { get, dep } = await stale({ deadline: 1000, breaker: { minCalls: 2, openMs: 100 } });
    await get(failing());
    expect(dep.breaker.state).toBe('open');
    expect(await get(never)).toEqual({ name: 'rope' });
    await advance(100);
    const probe = track(get(never));
    expect(await get(never)).toEqual({ name: 'rope' });
    expect(probe.state).toBe('pending');
  });

  it.each([404, 403])('is gone after a %d', async (status) => {
    const { get } = await stale();
    await errorOf(get(failing(httpError(status))));
    expect((await errorOf(get(failing()))).code).toBe('ECONNREFUSED');
  });

  it('does not hide a bug, or a write in doubt, from any caller', async () => {
    const { get } = await stale();
    expect(await errorOf(get(async () => (undefined as any).name))).toBeInstanceOf(TypeError);
    const write = () => (markWrite(), sleep(5).then(() => Promise.reject(connectionReset())));
    const { value } = await settle(Promise.allSettled([get(write), get(write)]));
    expect(value.map(({ status }) => status)).toEqual(['rejected', 'rejected']);
  });
});

describe('a key', () => {
  it('never collides with another', async () => {
    const long = 'x'.repeat(300);
    const keys = [1, '1', 1n, [1], ['1'], '', [], [''], null, 'null', [null], [undefined], true, 'true', NaN];
    keys.push(['a', 'b'], ['a,b'], ['a,"1:b'], `${long}\ud800`, `${long}\ud801`);
    const { get } = await cached({ ttlMs: 1000 });
    for (const [index, key] of keys.entries()) await get(async () => index, key);
    for (const [index, key] of keys.entries()) expect(await get(never, key)).toBe(index);
  });

  it.each([
    [new URLSearchParams('user=secret'), 'URLSearchParams'],
    [['id', new Set()], 'Set'],
    [[['nested']], 'Array'],
    [Symbol('id'), 'symbol'],
  ])('that is no primitive fails the call, and is not quoted: %s', async (key, kind) => {
    const { get } = await cached();
    const { message } = await errorOf(get(never, key));
    expect(message).toContain(`Client.promise: a cache key cannot be or hold a value of type ${kind}.`);
    expect(message).not.toContain('secret');
  });

  it('is needed, and a forgotten return is noticed', async () => {
    await expect(subject('promise', { cache: { ttlMs: 1 } as never })).rejects.toThrow(/@Cached: .*"key"/);
    const { call } = await subject('promise', { cache: { key: () => undefined } });
    await expect(call(never)).rejects.toThrow('its cache key is undefined');
  });
});

describe('a value', () => {
  class Money {
    constructor(public cents: bigint) {}
    double() {
      return this.cents * 2n;
    }
  }

  const sample = () => {
    const value: any = {
      list: [new Money(5n), new Date(7), /a/g, Buffer.from('hi'), new Float32Array([1]), new URL('http://shop/a')],
      map: new Map([['tags', new Set([{ id: 1 }])]]),
      bare: Object.assign(Object.create(null), { a: [1] }),
      parsed: JSON.parse('{"__proto__":{"isAdmin":true}}'),
      error: new RangeError('far'),
      page: Object.assign([1], { total: { count: 9 } }),
      marked: { [Symbol.for('mark')]: { seen: false } },
    };
    return Object.assign(value, { self: value });
  };

  it('has the same classes on a hit, and no caller’s edits', async () => {
    const { get } = await cached({ ttlMs: 1000 });
    const original = sample();
    for (const value of [await get(async () => original), original, await get(never)]) {
      value.list[0].cents = 0n;
      value.list[1].setTime(0);
      value.list[3].fill(0);
      value.list[5].pathname = '/b';
      [...value.map.get('tags')][0].id = 2;
      value.bare.a.pop();
      value.page.total.count = 0;
      value.marked[Symbol.for('mark')].seen = true;
    }
    const hit = await get(never);
    expect(hit).toStrictEqual(sample());
    expect([hit.self === hit, hit.list[0].double(), hit.parsed.isAdmin]).toEqual([true, 10n, undefined]);
  });

  class Secret {
    #code = 1;
    get code() {
      return this.#code;
    }
  }

  it.each([
    ['an instance of Response', () => new Response('body')],
    ['an instance of Readable', () => ({ data: Readable.from([]) })],
    ['an instance of ReadableStream', () => new ReadableStream()],
    ['an instance of Secret', () => [new Secret()]],
    ['an instance of Promise', () => ({ later: Promise.resolve() })],
    ['an instance of Headers', () => new Headers()],
    ['a Proxy', () => ({ tags: new Proxy([], {}) })],
    ['a function', () => ({ close() {} })],
  ])('fails on first use if it is or holds %s', async (what, make) => {
    const { get } = await cached({}, { fallback: () => 'hidden' });
    await expect(get(async () => make())).rejects.toThrow(`@Cached cannot share an answer that is or holds ${what}.`);
  });
});

describe('the entries', () => {
  it('are invalidated by key or all at once, and that wins over a call in flight', async () => {
    const { get, dep } = await cached({ ttlMs: 1000, staleMs: 1000 });
    await Promise.all([get(async () => 1, ['a', 1]), get(async () => 2, 'b')]);
    dep.cache.invalidate(['a', 1]);
    expect([await get(async () => 3, ['a', 1]), await get(never, 'b')]).toEqual([3, 2]);

    dep.cache.invalidate();
    const old = track(get(after(100, 'old'), 'b'));
    dep.cache.invalidate('b');
    expect(await get(async () => 'new', 'b')).toBe('new');
    await advance(100);
    expect([old.value, await get(never, 'b')]).toEqual(['old', 'new']);
  });

  it('are limited in number and in size, and follow the configuration', async () => {
    const { get, dep, registry } = await cached({ ttlMs: 1000, max: 10 });
    for (let key = 0; key < 100; key++) await get(async () => key, key);
    expect(dep.snapshot().cache.entries).toBe(10);
    for (let key = 0; key < 5; key++) await get(async () => 'x'.repeat(30 * 2 ** 20), key);
    expect(dep.snapshot().cache.entries).toBe(2);
    registry.configure('dep', { cache: { ttlMs: 0 } });
    expect(await get(async () => 'live', 4)).toBe('live');
  });

  it('are only counted in observe mode, and not served after it', async () => {
    const { get, dep, registry, eventsOf } = await cached({ ttlMs: 100, staleMs: 1000 }, {}, 'promise', {
      defaults: { mode: 'observe' },
    });
    expect([await get(async () => 1), await get(async () => 2)]).toEqual([1, 2]);
    await advance(100);
    await errorOf(get(failing()));
    expect(dep.snapshot().cache).toMatchObject({ hits: 1, misses: 2, stale: 1 });
    expect(eventsOf('cache-stale')).toMatchObject([{ observed: true }]);
    await get(async () => 3);
    registry.configure('dep', { mode: 'enforce' });
    expect(await get(async () => 4)).toBe(4);
  });

  it('hold nothing that a transaction has read', async () => {
    let isInside = true;
    const { get } = await cached({ ttlMs: 1000 }, {}, 'promise', { inTransaction: () => isInside });
    expect(await get(async () => 'uncommitted')).toBe('uncommitted');
    isInside = false;
    expect(await get(async () => 'committed')).toBe('committed');
  });
});

describe('the methods of a class', () => {
  const OPTIONS = { key: (id) => id, ttlMs: 1000 };

  @Injectable()
  @Dependency('dep')
  class Catalog {
    runs = 0;
    readonly live = new BehaviorSubject('now');

    @Cached(OPTIONS)
    @Bulkhead({ limit: 1 })
    async name(id: number) {
      return `name ${id}`;
    }

    @Cached(OPTIONS)
    @Deadline(100)
    @Bulkhead()
    async label(id: number) {
      return `label of ${await this.name(id)}`;
    }

    @Cached(OPTIONS)
    tags(_id: number): Observable<string> {
      this.runs++;
      return of('a', 'b');
    }

    @Cached(OPTIONS)
    feed(_id: number): Observable<string> {
      return this.live;
    }
  }

  it('share no entries, and one that calls another lends it its slot', async () => {
    const { service } = await bootService(Catalog);
    fakeClock();
    expect([await service.label(1), await service.name(1)]).toEqual(['label of name 1', 'name 1']);
  });

  it('keep all of an Observable’s values, even if its first caller takes one', async () => {
    const { service } = await bootService(Catalog);
    expect(await firstValueFrom(service.tags(1))).toBe('a');
    expect(await lastValueFrom(service.tags(1).pipe(toArray()))).toEqual(['a', 'b']);
    expect(service.runs).toBe(1);
  });

  it('pass on the values of one that never ends, and let it go', async () => {
    const { service } = await bootService(Catalog);
    const read = lastValueFrom(service.feed(1).pipe(take(2), toArray()));
    service.live.next('later');
    expect(await read).toEqual(['now', 'later']);
    await expect.poll(() => service.live.observed).toBe(false);
  });

  it('cannot be streams', async () => {
    class Chat {
      @Cached(OPTIONS)
      async *words() {}
    }
    await expect(bootService(Chat)).rejects.toThrow('Chat.words: @Cached cannot share a stream');
  });

  it('have entries for each provider, but not for each request', async () => {
    class Account {
      name = '';

      @Cached(OPTIONS)
      async owner(_id: number) {
        return this.name;
      }
    }
    const made = (name) => ({ provide: name, useFactory: () => Object.assign(new Account(), { name }) });
    const { app, registry } = await boot({ providers: [made('a'), made('b')] });
    expect([await app.get('a').owner(1), await app.get('b').owner(1)]).toEqual(['a', 'b']);
    const passing = (name) => registry.attach(made(name).useFactory()).owner(1);
    expect([await passing('c'), await passing('d')]).toEqual(['c', 'c']);
  });
});

describe('work that callers share', () => {
  @Injectable()
  @Resilient('dep', { deadline: 800, bulkhead: { limit: 2 } })
  class Api {
    isExpired = true;

    @Cached({ key: ({ user }) => user, ttlMs: 1000 })
    async profile(query: { user: string }) {
      await sleep(10);
      return `data of ${query.user}`;
    }

    @Cached({ key: () => 'token' })
    async token() {
      await sleep(10);
      if (!this.isExpired) return 'token';
      this.isExpired = false;
      return this.token();
    }

    async order() {
      await sleep(10);
      return this.token();
    }
  }

  async function api() {
    const { service } = await bootService(Api);
    fakeClock();
    return service;
  }

  it('is not misled by a caller who reuses its arguments, after a hit or after leaving', async () => {
    const service = await api();
    await settle(service.profile({ user: 'alice' }));
    await advance(900);
    const query = { user: 'alice' };
    await service.profile(query);
    query.user = 'bob';
    await advance(500);
    expect(await service.profile({ user: 'alice' })).toBe('data of alice');

    const leaving = { user: 'carol' };
    track(withCallContext({ timeoutMs: 5 }, () => service.profile(leaving)).catch(() => (leaving.user = 'bob')));
    expect((await settle(service.profile({ user: 'carol' }))).value).toBe('data of carol');
  });

  it('is not joined by itself, or by the calls whose slots it waits for', async () => {
    const service = await api();
    const { value } = await settle(Promise.all([service.order(), service.order(), service.token()]));
    expect(value).toEqual(times(3, () => 'token'));
    expect(performance.now()).toBeLessThan(100);
  });

  it('gives each caller an error of its own', async () => {
    const { get } = await cached();
    const fail = () => sleep(1).then(() => Promise.reject(Object.assign(new RangeError('far'), { code: 'FAR' })));
    const first = get(fail).catch((error) => (error.message = 'edited'));
    const { error } = await settle(get(fail));
    await first;
    expect(error).toStrictEqual(Object.assign(new RangeError('far'), { code: 'FAR' }));
  });

  it('times out under a deadline further out, so that its circuit counts a hang', async () => {
    const { get, registry, dep } = await cached({}, { breaker: { minCalls: 3 } });
    for (let count = 0; count < 3; count++) await settle(registry.execute('page', () => get(never), { deadline: 300 }));
    expect(dep.breaker.state).toBe('open');
  });

  it('ends if it is a refresh that hangs, with no deadline', async () => {
    const { get } = await cached({ ttlMs: 1000 });
    let signal: AbortSignal;
    await get(async () => 1);
    await advance(900);
    await get(() => ((signal = currentCall().signal), never()));
    await advance(10_000);
    expect(signal.aborted).toBe(true);
  });

  it('is not slowed for a loop that an open circuit leaves to stale values', async () => {
    const { get, dep } = await cached({ staleMs: 60_000 }, { deadline: 300, breaker: true });
    await get(async () => 'good');
    while (dep.breaker.state === 'closed') await settle(get(never));
    for (let count = 0; count < 50; count++) expect(await get(never)).toBe('good');
  });

  it('needs an operation and a defined key in execute', async () => {
    const { registry } = await boot({});
    await expect(registry.execute('db', never, { cache: { key: () => 7 } })).rejects.toThrow('needs an "operation"');
    const misspelt = { operation: 'user', cache: { key: () => undefined } };
    await expect(registry.execute('db', never, misspelt)).rejects.toThrow('its cache key is undefined');
  });

  it('warns in observe mode of a value that it could not share', async () => {
    const { get } = await cached({}, {}, 'promise', { defaults: { mode: 'observe' } });
    expect(await (await get(async () => new Response('body'))).text()).toBe('body');
    expect(ourLogs()).toEqual([expect.stringContaining('would fail in enforce mode')]);
  });
});
