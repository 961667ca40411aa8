import { addChart } from './chart.js';
import { fromTemplate, setBadge, setText } from './dom.js';

const inState = (wanted) => (frame) => Number(frame.state === wanted);
const roundUpTo = (step) => (highest) => Math.max(1, Math.ceil(highest / step)) * step;

function endedAs(...outcomes) {
  return ({ calls }) => outcomes.reduce((sum, outcome) => sum + (calls[outcome] ?? 0), 0);
}

const CHARTS = [
  {
    id: 'circuit',
    title: 'Circuit',
    top: () => 1,
    showsValues: false,
    series: [
      { label: 'closed', tone: 'good', value: inState('closed') },
      { label: 'half-open', tone: 'wary', value: inState('half-open') },
      { label: 'open', tone: 'bad', value: inState('open') },
    ],
  },
  {
    id: 'calls',
    title: 'Calls / s',
    isRate: true,
    top: roundUpTo(20),
    series: [
      { label: 'answered', tone: 'good', value: endedAs('success', 'rejected') },
      { label: 'fallback', tone: 'spare', value: endedAs('fallback') },
      { label: 'refused', tone: 'wary', value: endedAs('circuit-open', 'bulkhead-full') },
      { label: 'failed', tone: 'bad', value: endedAs('failure', 'deadline', 'cancelled') },
      { label: 'attempts', tone: 'ink', isLine: true, value: (frame) => frame.attempts },
    ],
  },
  {
    id: 'slots',
    title: 'Bulkhead slots',
    top: (highest) => roundUpTo(4)(highest + 1),
    series: [
      { label: 'in use', tone: 'sea', value: (frame) => frame.active },
      { label: 'queued', tone: 'wary', value: (frame) => frame.queued },
      { label: 'limit', tone: 'ink dashed', isLine: true, value: (frame) => frame.limit },
    ],
  },
  {
    id: 'budget',
    title: 'Retry budget',
    top: roundUpTo(20),
    series: [{ label: 'retries left', tone: 'sea', value: (frame) => frame.tokens }],
  },
];

/** One dependency's switches and charts. Gives the function that updates it. */
export function addServiceCard(parent, name, onMode) {
  const card = parent.appendChild(fromTemplate('service'));
  card.ariaLabel = name;
  for (const element of card.querySelectorAll('h2, .name')) setText(element, name);
  card.querySelector('.modes').ariaLabel = `Break or heal ${name}`;
  const buttons = [...card.querySelectorAll('button')];
  for (const button of buttons) button.addEventListener('click', () => onMode(button.value));
  const charts = CHARTS.map((chart) => addChart(card.querySelector('.charts'), chart));

  return ({ mode, frames }, view) => {
    for (const button of buttons) button.ariaPressed = String(button.value === mode);
    setText(card.querySelector('.hint'), buttons.find(({ value }) => value === mode).dataset.hint);
    if (frames.length === 0) return;
    setBadge(card.querySelector('.state'), frames.at(-1).state);
    for (const draw of charts) draw(frames, view);
  };
}
