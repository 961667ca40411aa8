import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { callers, type Case, type Contender, type Subject } from '../case.js';
import { LIMIT, TIMEOUT_MS } from '../settings.js';
import { allSucceed, ours, type Use } from '../subjects/ours.js';
import { cockatiel, opossum } from '../subjects/peers.js';
import { one, oneTurn } from '../subjects/work.js';

const TENANTS = Array.from({ length: 1000 }, (_, index) => `tenant-${index}`);

export const BARE: Contender = { name: 'bare', label: 'no protection', prepare: async () => callers(one, 1) };

/** opossum and cockatiel in one situation. */
function peers(suffix: string, prepare: (peer: typeof opossum) => Promise<Subject>): [Contender, Contender] {
  return [
    { name: `opossum${suffix}`, label: 'opossum', prepare: () => prepare(opossum) },
    { name: `cockatiel${suffix}`, label: 'cockatiel', prepare: () => prepare(cockatiel) },
  ];
}

/** As in an app that has tracing or request ids, which already pays for async context. */
function traced(subject: Subject): Subject {
  const storage = new AsyncLocalStorage<string>();
  return { ...subject, run: (calls) => storage.run('request', subject.run, calls) };
}

const [OPOSSUM, COCKATIEL] = peers('', (peer) => peer(one));
const [OPOSSUM_WAITING, COCKATIEL_WAITING] = peers('-waiting', (peer) => peer(oneTurn));
const [OPOSSUM_OPEN, COCKATIEL_OPEN] = peers('-open', (peer) => peer(one, true));

export const allFour: Use['call'] = ({ client }) => client.one();

export const DECORATED: Case = {
  name: 'decorated',
  label: 'Four decorators',
  prepare: () => ours({ call: allFour }),
  against: [{ ...OPOSSUM, target: 1.25 }, COCKATIEL, BARE],
};

export const CALLS: Case[] = [
  DECORATED,
  {
    name: 'waiting',
    label: 'Four decorators, on work that waits a turn',
    prepare: () => ours({ call: ({ client }) => client.all(oneTurn) }),
    against: [{ ...OPOSSUM_WAITING, target: 1.25 }, COCKATIEL_WAITING],
  },
  {
    name: 'traced',
    label: 'Four decorators, in an app that already uses `AsyncLocalStorage`',
    prepare: async () => traced(await ours({ call: allFour })),
    against: peers('-traced', async (peer) => traced(await peer(one))),
  },
  {
    name: 'adaptive',
    label: 'Four decorators, with a bulkhead that finds its own limit',
    prepare: () => ours({ options: { bulkhead: {} }, call: allFour }),
    against: [OPOSSUM],
  },
  {
    name: 'mixed',
    label: 'Four decorators, in a process that has made every other kind of call',
    prepare: () => ours({ before: async (app) => (await import('../subjects/mixed.js')).mix(app), call: allFour }),
    against: [OPOSSUM],
  },
  {
    name: 'open',
    label: 'An open circuit',
    prepare: () =>
      ours({
        before: ({ registry }) => registry.get('dep').breaker.forceOpen(),
        call: ({ client }) => client.one().catch((error) => error.code),
        expected: 'CIRCUIT_OPEN',
        check: ({ registry }) => assert.equal(registry.get('dep').breaker.state, 'open'),
      }),
    against: [{ ...OPOSSUM_OPEN, target: 1 }, COCKATIEL_OPEN],
  },
  {
    name: 'partitions',
    label: '1,000 partition keys',
    prepare() {
      let made = 0;
      return ours({
        options: { partitionBy: (tenant: string) => tenant },
        call: ({ client }) => client.one(TENANTS[made++ % TENANTS.length]),
        async check(app, subject) {
          assert.equal(app.registry.get('dep').snapshot().partitions?.keys, Math.min(made, TENANTS.length));
          await allSucceed(app, subject);
        },
      });
    },
    against: [{ ...DECORATED, label: 'no keys', target: 1.25 }],
  },
  ...(
    [
      ['deadline', 'Deadline'],
      ['retry', 'Retry'],
      ['breaker', 'CircuitBreaker'],
      ['bulkhead', 'Bulkhead'],
    ] as const
  ).map(([method, decorator]) => ({
    name: method,
    label: `\`@${decorator}\` alone`,
    prepare: () => ours({ call: ({ client }) => client[method]() }),
    against: [OPOSSUM],
  })),
];

function execute(name: string, label: string, call: Use['call']): Case {
  return {
    name: `execute-${name}`,
    label: `\`execute\` with four policies, ${label}`,
    prepare: () => ours({ call }),
    against: [{ ...OPOSSUM, target: 1.5 }],
  };
}

// Each call makes its options and its closures anew, as a call site does.
export const EXECUTE: Case[] = [
  execute('async', 'an async function', ({ registry }) =>
    registry.execute('dep', async () => 1, {
      deadline: TIMEOUT_MS,
      retry: { attempts: 3 },
      breaker: true,
      bulkhead: { limit: LIMIT },
    }),
  ),
  execute('arrow', 'an arrow that returns a Promise', ({ registry }) =>
    registry.execute('dep', () => one(), {
      deadline: TIMEOUT_MS,
      retry: { attempts: 3 },
      breaker: true,
      bulkhead: { limit: LIMIT },
    }),
  ),
  execute('fallback', 'and an inline fallback', ({ registry }) =>
    registry.execute('dep', async () => 1, {
      deadline: TIMEOUT_MS,
      retry: { attempts: 3 },
      breaker: true,
      bulkhead: { limit: LIMIT },
      fallback: () => 0,
    }),
  ),
];
