import type { Run } from './run.js';
import type { Contender } from './server.process.js';

export interface Case extends Run {
  readonly title: string;
}

const CPU_MS = 5;
const USUAL: Run = { platform: 'express', contender: 'breakwater', work: { cpuMs: CPU_MS }, load: 2, keepsAlive: true };

const overloads = (run: Partial<Run>): Case[] =>
  [2, 4].flatMap((load) =>
    [0, 20].flatMap((beforeMs) =>
      [true, false].map((keepsAlive) => ({
        ...USUAL,
        ...run,
        load,
        keepsAlive,
        work: { cpuMs: CPU_MS, beforeMs },
        title: `${load}×, ${beforeMs ? 'after an await' : 'synchronous'}, ${keepsAlive ? 'kept alive' : 'new connections'}`,
      })),
    ),
  );

const one = (title: string, run: Partial<Run>): Case => ({ ...USUAL, ...run, title });

const PEERS: Contender[] = ['none', 'under-pressure', 'overload-protection', 'toobusy-js'];

export const GROUPS: { name: string; cases: Case[] }[] = [
  { name: 'express', cases: overloads({}) },
  { name: 'fastify', cases: overloads({ platform: 'fastify' }) },
  { name: 'peers', cases: PEERS.flatMap((contender) => overloads({ platform: 'fastify', contender })) },
  {
    name: 'shapes',
    cases: [
      one('2×, 1 ms of work', { work: { cpuMs: 1 } }),
      one('4×, 1 ms of work, new connections', { work: { cpuMs: 1 }, load: 4, keepsAlive: false }),
      one('4×, 30 ms of work', { work: { cpuMs: 30 }, load: 4 }),
      one('2×, one request in ten does all the work', { work: { cpuMs: CPU_MS, oneIn: 10 } }),
      one('2×, work between two awaits', { work: { cpuMs: CPU_MS, beforeMs: 10, afterMs: 10 } }),
      one('2×, work after 200 ms', { work: { cpuMs: CPU_MS, beforeMs: 200 } }),
      one('2×, beside a job', { job: { cpuMs: 10, pauseMs: 0 } }),
      one('2×, at the end of a chain of three', { work: { cpuMs: 20 }, hops: 2 }),
    ],
  },
  {
    name: 'healthy',
    cases: [
      one('70%', { load: 0.7 }),
      one('70%, after an await, new connections', {
        load: 0.7,
        work: { cpuMs: CPU_MS, beforeMs: 20 },
        keepsAlive: false,
      }),
      one('70%, one request in ten does all the work', { load: 0.7, work: { cpuMs: CPU_MS, oneIn: 10 } }),
      one('A dependency that takes 500 ms', { load: 0.3, work: { cpuMs: 0, beforeMs: 500 } }),
      one('70%, beside a job that never rests', { load: 0.7, job: { cpuMs: 50, pauseMs: 0 } }),
      one('70%, after an await, beside a job on a timer', {
        load: 0.7,
        work: { cpuMs: CPU_MS, beforeMs: 20 },
        job: { cpuMs: 20, pauseMs: 1 },
      }),
      one('70%, and a pause of 400 ms', { load: 0.7, job: { cpuMs: 400, pauseMs: 2500 } }),
    ],
  },
];
