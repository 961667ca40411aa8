import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Work } from '../case.js';

export const one: Work = async () => 1;
export const oneTurn: Work = () => setImmediate(1);

let started = 0;
/** One in 50 takes 20 ms. */
export const sometimesSlow: Work = () => (++started % 50 ? oneTurn() : setTimeout(20, 1));

export async function* countTo(last: number): AsyncGenerator<number> {
  for (let value = 1; value <= last; value++) yield value;
}

export async function sumOf(values: AsyncIterable<number>): Promise<number> {
  let sum = 0;
  for await (const value of values) sum += value;
  return sum;
}
