import type { Case, Contender } from '../case.js';
import { ANSWERS } from './answers.js';
import { CALLS, EXECUTE } from './calls.js';
import { FEATURES } from './features.js';
import { HTTP } from './http.js';
import { IDEMPOTENT, ROUTES } from './routes.js';
import { SCALE } from './scale.js';
import { STREAMS } from './streams.js';

/** A table each. */
export const PARTS: Record<string, readonly Case[]> = {
  calls: CALLS,
  execute: EXECUTE,
  http: HTTP,
  streams: STREAMS,
  features: FEATURES,
  answers: ANSWERS,
  idempotent: IDEMPOTENT,
  routes: ROUTES,
  scale: SCALE,
};

export const CASES = Object.values(PARTS).flat();

/** Each once, however many cases are compared with it. */
export function contendersOf(cases: readonly Case[]): Contender[] {
  const all = cases.flatMap((each) => [each, ...each.against]);
  return [...new Map(all.map((contender) => [contender.name, contender])).values()];
}

export const CONTENDERS = contendersOf(CASES);
