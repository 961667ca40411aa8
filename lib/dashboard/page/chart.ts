import { type Frame, FRAME_MS, MAX_FRAMES } from '../view.js';
import { find, fromTemplate, setText } from './dom.js';
import { formatClock, NOTHING } from './format.js';
import { band, line, setTop } from './shapes.js';

export interface Series {
  label: string;
  /** Its classes in the style sheet. */
  tone: string;
  isLine?: boolean;
  /** The legend leaves it out while no frame has a value. */
  isOptional?: boolean;
  value(frame: Frame): number | undefined;
}

export interface ChartSpec {
  id: string;
  title: string;
  /** Without it, the chart is a strip with no scale and no readings. */
  format?(value: number): string;
  series: Series[];
}

export type DrawChart = (frames: Frame[], now: number) => void;

/** Stacked columns, one for each frame, with lines over them. The legend gives each series' latest value. */
export function addChart(parent: Element, { id, title, series, format }: ChartSpec): DrawChart {
  const figure = parent.appendChild(fromTemplate('chart'));
  figure.className = id;
  setText(find('h3', figure), title);
  const drawn = series.map((one) => ({ ...one, ...addSeries(figure, one) }));
  const ticks = [...figure.querySelectorAll('time')];

  return (frames, now) => {
    const stepMs = (MAX_FRAMES * FRAME_MS) / (ticks.length - 1);
    ticks.forEach((tick, index) => setText(tick, formatClock(now - (ticks.length - 1 - index) * stepMs)));
    let floor = frames.map(() => 0);
    let highest = 0;
    for (const { value, isLine, isOptional, path, key, reading } of drawn) {
      const values = frames.map(value);
      const heights = values.map((each = 0, index) => each + (isLine ? 0 : floor[index]!));
      path.setAttribute('d', isLine ? line(values) : band(floor, heights));
      key.hidden = isOptional === true && values.every((each) => each === undefined);
      const latest = values.at(-1);
      if (format) setText(reading, latest === undefined ? NOTHING : format(latest));
      if (!isLine) floor = heights;
      highest = Math.max(highest, ...heights);
    }
    figure.classList.toggle(
      'unused',
      drawn.every(({ key }) => key.hidden),
    );
    const top = format ? roundAbove(highest) : 1;
    setTop(find<SVGElement>('svg', figure), top);
    if (format) setText(find('.scale', figure), format(top));
  };
}

function addSeries(
  figure: Element,
  { label, tone, isLine }: Series,
): Record<'key' | 'reading', HTMLElement> & { path: Element } {
  const key = find('ul', figure).appendChild(fromTemplate('series'));
  const path = find('svg', figure).appendChild(document.createElementNS('http://www.w3.org/2000/svg', 'path'));
  setText(find('span', key), label);
  for (const element of [key, path]) element.setAttribute('class', `${tone} ${isLine ? 'line' : 'fill'}`);
  return { path, key, reading: find('b', key) };
}

/** A round number above `value`, so that the scale seldom changes. */
function roundAbove(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 3, 5].map((step) => step * power).find((top) => top > value) ?? 10 * power;
}
