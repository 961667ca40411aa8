import { describe, expect, it, vi } from 'vitest';
import { FleetQuota } from '../../lib/policies/rate-limit/fleet-quota.js';
import { Permit } from '../../lib/policies/rate-limit/permit.js';
import { SlidingWindow } from '../../lib/policies/rate-limit/sliding-window.js';
import { subject } from '../support/subject.js';
import { advance, deferred, settle, times, track } from '../support/time.js';

/** A link to the other replicas, whose requests the test answers. */
function scriptedLink() {
  const replies: ((grant: unknown) => void)[] = [];
  const request = vi.fn((_request: any) => {
    const reply = deferred<any>();
    replies.push(reply.resolve);
    return reply.promise;
  });
  const link = { connected: true, lostAt: -Infinity, replicas: 1, request, pause: vi.fn(), pausedUntil: () => 0 };
  const reply = async (granted?: number, waitMs = 0) =>
    replies.shift()!(granted === undefined ? undefined : { id: `lease ${request.mock.calls.length}`, granted, waitMs });
  return { link, reply, asked: () => request.mock.calls.map(([asked]) => asked) };
}

describe('a replica’s part of a shared quota', () => {
  const QUOTA = { limit: 10, windowMs: 1000, replicas: 1 };

  function replica() {
    const clock = { time: 100, now: () => clock.time, random: () => 0 };
    const { link, ...store } = scriptedLink();
    const [window, onReply] = [new SlidingWindow(1000), vi.fn()];
    const fleet = new FleetQuota(link, 'key', window, clock, onReply);
    const take = (cost: number) => {
      const permit = new Permit(cost, clock.time);
      fleet.take(permit);
      return permit;
    };
    const ask = (wanted: number, quota = QUOTA) => fleet.exchange(wanted, 1, 4, quota);
    return { clock, link, window, onReply, fleet, take, ask, ...store };
  }

  it('asks once at a time, and says when the answer has come', async () => {
    const { fleet, ask, asked, reply, onReply } = replica();
    expect([ask(0), asked(), fleet.asking]).toEqual([Infinity, [], false]);
    expect([ask(3), ask(3), fleet.asking]).toEqual([Infinity, Infinity, true]);
    expect(asked()).toEqual([
      { key: 'key', limit: 10, windowMs: 1000, settlements: [], leaseMs: 2000, wanted: 3, least: 1, had: 4 },
    ]);
    await reply(3);
    expect([fleet.asking, fleet.competing, onReply.mock.calls.length]).toEqual([false, false, 1]);
  });

  it('needs no lease for what is free, or while the store is down', () => {
    const { fleet, link, ask, asked } = replica();
    expect([fleet.needsLease(1, 100), fleet.needsLease(0, 100)]).toEqual([true, false]);
    link.connected = false;
    expect([fleet.needsLease(1, 100), ask(1), asked()]).toEqual([false, Infinity, []]);
  });

  it('covers what it was granted, for two seconds from the asking', async () => {
    const { fleet, clock, ask, reply, take } = replica();
    ask(3);
    clock.time = 150;
    await reply(3);
    expect([fleet.needsLease(3, 2099), fleet.needsLease(3, 2100)]).toEqual([false, true]);
    expect([take(2).lease?.id, take(2).lease, take(1).lease?.id]).toEqual(['lease 1', undefined, 'lease 1']);
    expect(fleet.needsLease(0.5, 150)).toBe(true);
  });

  it('settles a lease once, when none of its permits is held, with what was used and when', async () => {
    const { fleet, clock, ask, asked, reply, take } = replica();
    ask(6);
    await reply(6);
    const [one, two, unused] = [take(1), take(2), take(3)];
    fleet.release(one, 110);
    fleet.release(two, 120);
    fleet.release(new Permit(1, 100), 125);
    ask(0);
    expect(asked()).toHaveLength(1);
    fleet.release(unused, undefined);
    clock.time = 150;
    ask(0);
    await reply(0, 900);
    ask(0);
    expect(asked().map(({ settlements }) => settlements)).toEqual([[], [{ id: 'lease 1', used: 3, agoMs: 30 }]]);
    expect(fleet.emptyForMs(150)).toBe(0);
  });

  it.each([
    [100, 1000, 100],
    [900, 1000, 250],
    [900, 60_000, 500],
  ])('told to wait %i ms in a window of %i, asks again in %i', async (waitMs, windowMs, againMs) => {
    const { fleet, clock, ask, asked, reply } = replica();
    ask(2, { ...QUOTA, windowMs });
    clock.time = 110;
    await reply(0, waitMs);
    expect([ask(2), fleet.competing, fleet.forecastMs(110)]).toEqual([againMs, true, waitMs - 10]);
    clock.time += againMs;
    expect([fleet.forecastMs(clock.time), ask(2), asked()[1].settlements]).toEqual([0, Infinity, []]);
  });

  it('tells the store when it no longer competes', async () => {
    const { fleet, ask, asked, reply } = replica();
    ask(2);
    await reply(0, 100);
    ask(0);
    await reply(0);
    expect([asked().map(({ wanted }) => wanted), fleet.competing]).toEqual([[2, 0], false]);
  });

  it('has no lease if the store does not answer', async () => {
    const { fleet, ask, reply } = replica();
    ask(2);
    await reply();
    expect([fleet.asking, fleet.competing, fleet.needsLease(1, 100)]).toEqual([false, false, true]);
  });

  it('keeps to its share while the store is down, and for a window after that', () => {
    const { fleet, link, window } = replica();
    const shareMs = (permits: number, replicas = 1) => fleet.shareMs(permits, 1, { ...QUOTA, replicas }, 300);
    window.add(4, 100);
    link.replicas = 2;
    expect(shareMs(2)).toBe(0);
    link.connected = false;
    expect([shareMs(1), shareMs(2), shareMs(1, 5)]).toEqual([0, 800, 800]);
    Object.assign(link, { connected: true, lostAt: -500 });
    expect(shareMs(2)).toBe(200);
  });

  it('lets an attempt that is larger than its share go, and pays for it over several windows', () => {
    const { fleet, link, take } = replica();
    Object.assign(link, { connected: false, replicas: 5 });
    expect(fleet.shareMs(6, 6, QUOTA, 100)).toBe(0);
    take(2);
    expect(fleet.shareMs(1, 1, QUOTA, 200)).toBe(0);
    take(6);
    expect(fleet.shareMs(1, 1, QUOTA, 200)).toBe(2900);
  });

  it('remembers that the quota was empty when the store went down', async () => {
    const { fleet, link, ask, reply } = replica();
    ask(1);
    await reply(0, 700);
    link.lostAt = 100;
    expect(fleet.shareMs(1, 1, QUOTA, 200)).toBe(0);
    link.connected = false;
    expect(fleet.shareMs(1, 1, QUOTA, 200)).toBe(600);
  });
});

describe('a rate limit that is shared', () => {
  async function shared(rateLimit: object) {
    const { link, ...store } = scriptedLink();
    const { call, registry, dep } = await subject('execute', { rateLimit });
    registry.table.runtime.replicaLinks.set('rateLimit', link);
    const reply = (...args: Parameters<typeof store.reply>) => store.reply(...args).then(() => advance());
    return { ...store, link, dep, reply, run: (work: () => unknown = () => 'done') => call(work) };
  }

  it('starts an attempt only with a lease, and asks for all who wait', async () => {
    const { run, asked, reply } = await shared({ limit: 10, cost: 2 });
    const calls = times(3, () => track(run()));
    await reply(2);
    expect(calls.map(({ state }) => state)).toEqual(['resolved', 'pending', 'pending']);
    expect(asked()).toMatchObject([
      { key: '["dep",null]', wanted: 2, least: 2, had: 0 },
      { wanted: 4, least: 2, had: 2 },
    ]);
    await reply(4);
    expect(calls.map(({ value }) => value)).toEqual(['done', 'done', 'done']);
    expect(asked().at(-1)).toMatchObject({ wanted: 0, least: 0 });
  });

  it('does not count the store’s answer as a wait', async () => {
    const { run, reply } = await shared({ limit: 10, maxWaitMs: 0 });
    const call = track(run());
    await advance(100);
    await reply(1);
    expect(call.value).toBe('done');
  });

  it('refuses those whose turn the store puts too late, and asks again for the others', async () => {
    const { run, reply, asked } = await shared({ limit: 10, maxWaitMs: 500 });
    const late = track(run());
    await reply(0, 501);
    expect(late.error).toMatchObject({ code: 'RATE_LIMITED', retryAfterMs: 501 });
    await reply(0);
    await advance(250);
    const patient = track(run());
    await reply(0, 100);
    const before = asked().length;
    await advance(100);
    expect(asked()).toHaveLength(before + 1);
    await reply(1);
    expect(patient.value).toBe('done');
  });

  it('needs no lease when it has no limit, and shares a pause and its lifting', async () => {
    const { run, asked, link, dep } = await shared({});
    const throttled = new Response(null, { status: 429, headers: { 'retry-after': '2' } });
    await advance(50);
    await settle(run(() => throttled));
    dep.rateLimit.reset();
    expect(asked()).toEqual([]);
    expect(link.pause.mock.calls.map(([, until]) => until)).toEqual([2050, -Infinity]);
    link.pausedUntil = () => 350;
    expect(dep.rateLimit.pausedForMs).toBe(300);
  });
});
