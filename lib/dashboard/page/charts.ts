import type { Frame, State } from '../view.js';
import type { ChartSpec, Series } from './chart.js';
import { formatCount, formatMs, formatRate } from './format.js';

/** A series of a policy's state, and one in outline for the frames in which that was only observed. */
function realAndWould(real: Series, wouldLabel: string): Series[] {
  const when = (observed: boolean): Series['value'] => {
    return (frame) => (frame.observed === observed ? real.value(frame) : undefined);
  };
  return [
    { ...real, isOptional: true, value: when(false) },
    { ...real, isOptional: true, value: when(true), label: wouldLabel, tone: `would-${real.tone} outline` },
  ];
}

function inState(state: State, tone: string): Series[] {
  const value = (frame: Frame): number | undefined => frame.state && Number(frame.state === state);
  return realAndWould({ label: state, tone, value }, `would be ${state}`);
}

export const CHARTS: ChartSpec[] = [
  {
    id: 'calls',
    title: 'Calls / s',
    format: formatRate,
    series: [
      { label: 'answered', tone: 'good', value: (frame) => frame.answered },
      { label: 'cached', tone: 'sea', isOptional: true, value: (frame) => frame.cached || undefined },
      { label: 'fallback', tone: 'spare', value: (frame) => frame.fallback },
      { label: 'refused', tone: 'wary', value: (frame) => frame.refused },
      { label: 'failed', tone: 'bad', value: (frame) => frame.failed },
      { label: 'attempts', tone: 'ink', isLine: true, value: (frame) => frame.attempts },
    ],
  },
  {
    id: 'circuit',
    title: 'Circuit',
    series: [...inState('closed', 'good'), ...inState('half-open', 'wary'), ...inState('open', 'bad')],
  },
  {
    id: 'latency',
    title: 'Latency',
    format: formatMs,
    series: [
      { label: 'p50', tone: 'ink', isLine: true, value: (frame) => frame.p50 },
      { label: 'p99', tone: 'spare', isLine: true, value: (frame) => frame.p99 },
    ],
  },
  {
    id: 'slots',
    title: 'Bulkhead',
    format: formatCount,
    series: [
      ...realAndWould({ label: 'in use', tone: 'sea', value: (frame) => frame.active }, 'would use'),
      ...realAndWould({ label: 'queued', tone: 'wary', value: (frame) => frame.queued }, 'would queue'),
      { label: 'limit', tone: 'ink dashed', isLine: true, isOptional: true, value: (frame) => frame.limit },
    ],
  },
  {
    id: 'budget',
    title: 'Retry budget',
    format: formatCount,
    series: realAndWould({ label: 'retries left', tone: 'sea', value: (frame) => frame.tokens }, 'would be left'),
  },
];
