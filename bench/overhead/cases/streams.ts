import type { Observable } from 'rxjs';
import { callers, type Case } from '../case.js';
import { ours } from '../subjects/ours.js';
import { countTo, sumOf } from '../subjects/work.js';

function sumOfEmitted(values: Observable<number>): Promise<number> {
  return new Promise((resolve, reject) => {
    let sum = 0;
    values.subscribe({ next: (value) => (sum += value), error: reject, complete: () => resolve(sum) });
  });
}

export const STREAMS = [10, 10_000].flatMap((values): Case[] => {
  const expected = (values * (values + 1)) / 2;
  const size = `${values.toLocaleString('en')} values`;
  return [
    {
      name: `generator-${values}`,
      label: `Four decorators on an \`async *\` method, ${size}`,
      prepare: () => ours({ call: ({ client }) => sumOf(client.generator(values)), expected }),
      against: [
        {
          name: `bare-generator-${values}`,
          label: 'no protection',
          target: 2.5,
          prepare: async () => callers(() => sumOf(countTo(values)), expected),
        },
      ],
    },
    {
      name: `observable-${values}`,
      label: `Four decorators on an Observable, ${size}`,
      prepare: () => ours({ call: ({ client }) => sumOfEmitted(client.observable(values)), expected }),
      against: [
        {
          name: `bare-observable-${values}`,
          label: 'no protection',
          async prepare() {
            const { range } = await import('rxjs');
            return callers(() => sumOfEmitted(range(1, values)), expected);
          },
        },
      ],
    },
  ];
});
