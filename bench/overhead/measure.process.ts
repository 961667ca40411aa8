import { setImmediate } from 'node:timers/promises';
import { named } from '../support/arguments.js';
import { IN_PROCESS, type Pace, type Phase, type Subject } from './case.js';
import { CONTENDERS } from './cases/index.js';

/** A batch grows until it takes this long, so that starting it and reading the clock cost next to nothing. */
const BATCH_MS = 10;

/** Of every thread, so the collector's work counts. */
function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

let batchSize = 0;
let callsMade = 0;

/** Runs at least one batch. Each includes the turn of the event loop that tidies up after it. */
async function time(subject: Subject, limit: Phase, scale = 1): Promise<Phase> {
  batchSize ||= subject.atOnce;
  const startedAt = cpuMs();
  let now = startedAt;
  let calls = 0;
  do {
    const batchStartedAt = now;
    await subject.run(batchSize);
    await setImmediate();
    now = cpuMs();
    calls += batchSize;
    if (now - batchStartedAt < BATCH_MS) batchSize *= 2;
  } while (now - startedAt < limit.cpuMs * scale && calls < limit.calls * scale);
  callsMade += calls;
  return { calls, cpuMs: now - startedAt };
}

async function timeWhenWarm(subject: Subject, pace: Pace, scale: number): Promise<Phase> {
  await time(subject, pace.warmUp, scale);
  return time(subject, pace.measure, scale);
}

const [name = '', scale = '1'] = process.argv.slice(2);
const { prepare, pace = IN_PROCESS } = named('contender', CONTENDERS, name);
const subject = await prepare();
const timing = await (pace === 'cold'
  ? time(subject, { calls: 1, cpuMs: 0 })
  : timeWhenWarm(subject, pace, Number(scale)));
await subject.check?.(callsMade);

// Microseconds per call. Exiting also ends the helpers.
process.stdout.write(`${(timing.cpuMs * 1000) / timing.calls}\n`, () => process.exit());
