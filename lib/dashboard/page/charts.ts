import type { Frame, State } from '../view.js';
import type { ChartSpec } from './chart.js';
import { formatCount, formatMs } from './format.js';

const inState = (state: State) => (frame: Frame) => Number(frame.state === state);

export const CHARTS: ChartSpec[] = [
  {
    id: 'calls',
    title: 'Calls / s',
    format: formatCount,
    series: [
      { label: 'answered', tone: 'good', value: (frame) => frame.answered },
      { label: 'fallback', tone: 'spare', value: (frame) => frame.fallback },
      { label: 'refused', tone: 'wary', value: (frame) => frame.refused },
      { label: 'failed', tone: 'bad', value: (frame) => frame.failed },
      { label: 'attempts', tone: 'ink', isLine: true, value: (frame) => frame.attempts },
    ],
  },
  {
    id: 'circuit',
    title: 'Circuit',
    series: [
      { label: 'closed', tone: 'good', value: inState('closed') },
      { label: 'half-open', tone: 'wary', value: inState('half-open') },
      { label: 'open', tone: 'bad', value: inState('open') },
    ],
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
      { label: 'in use', tone: 'sea', value: (frame) => frame.active },
      { label: 'queued', tone: 'wary', value: (frame) => frame.queued },
      { label: 'limit', tone: 'ink dashed', isLine: true, value: (frame) => frame.limit },
    ],
  },
  {
    id: 'budget',
    title: 'Retry budget',
    format: formatCount,
    series: [{ label: 'retries left', tone: 'sea', value: (frame) => frame.tokens }],
  },
];
