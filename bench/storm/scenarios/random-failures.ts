import { createHash } from 'node:crypto';
import type { Scenario } from './scenario.js';

const SERVICE_MS = 10;

/** Fails `share` (0 to 1) of hits. The draw depends on the request and attempt, so all contenders have the same luck. */
export function failingAtRandom(share: number): Scenario['createDependency'] {
  return (seed) =>
    ({ requestId, number }) => {
      const draw = createHash('sha256').update(`${seed} ${requestId} ${number}`).digest().readUInt32BE() / 2 ** 32;
      return { status: draw < share ? 503 : 200, afterMs: SERVICE_MS };
    };
}
