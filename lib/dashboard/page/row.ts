import type { Row, Traffic } from '../view.js';
import { addChart, type DrawChart } from './chart.js';
import { CHARTS } from './charts.js';
import { find, fromTemplate, setBadge, setText } from './dom.js';
import { formatCount, formatMs, formatRate, NOTHING } from './format.js';
import { band, setTop } from './shapes.js';

/** One dependency's line in the list, which opens to show its charts. */
export class RowView {
  readonly element = fromTemplate<HTMLDetailsElement>('row');
  private charts: DrawChart[] | undefined = undefined;

  constructor(readonly name: string) {
    this.element.ariaLabel = name;
    setText(find('.name', this.element), name);
  }

  update({ state, troubled, tags, notes, bulkhead, rateLimit, traffic, frames }: Row): void {
    const { element } = this;
    element.classList.toggle('troubled', troubled);
    setBadge(find('.badge', element), state);
    setText(find('.tags', element), tags.join(' · '));
    setText(find('.notes', element), notes.join(' '));
    const calls = traffic ? traffic.answered + traffic.fallback + traffic.refused + traffic.failed : 0;
    this.setCell('rate', traffic && calls > 0 ? formatRate(calls / traffic.seconds) : NOTHING);
    for (const group of ['failed', 'refused', 'fallback'] as const) {
      this.setCell(group, traffic?.[group] ? formatCount(traffic[group]) : NOTHING);
    }
    this.setCell('p50', formatMs(traffic?.p50));
    this.setCell('p99', formatMs(traffic?.p99));
    this.setCell('bulkhead', bulkhead || NOTHING);
    this.setCell('quota', rateLimit || NOTHING);
    this.drawTrend(traffic?.trend ?? []);
    if (!frames) return;
    this.charts ??= CHARTS.map((chart) => addChart(find('.charts', element), chart));
    for (const draw of this.charts) draw(frames);
  }

  private setCell(name: string, text: string): void {
    const cell = find(`.cell.${name}`, this.element);
    setText(find('b', cell), text);
    cell.classList.toggle('nothing', text === NOTHING);
  }

  private drawTrend(trend: Traffic['trend']): void {
    const svg = find<SVGElement>('.trend', this.element);
    const ground = trend.map(() => 0);
    const answered = trend.map(([count]) => count);
    const all = trend.map(([count, rest]) => count + rest);
    setTop(svg, Math.max(1, ...all));
    find('.good', svg).setAttribute('d', band(ground, answered));
    find('.bad', svg).setAttribute('d', band(answered, all));
  }
}
