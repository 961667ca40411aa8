import { type Line, type Trend, TREND_COLUMNS } from '../view.js';
import { find, fromTemplate, setBadge, setText } from './dom.js';
import { formatCount, formatMs, formatRate, formatShare, formatSince, NOTHING } from './format.js';
import { band, setTop } from './shapes.js';

const orNothing = (value: number, format: (value: number) => string): string => (value > 0 ? format(value) : NOTHING);

const CELLS: Record<string, (line: Line) => string> = {
  share: ({ share }) => orNothing(share, formatShare),
  rate: ({ rate }) => orNothing(rate, formatRate),
  running: ({ running }) => orNothing(running, formatCount),
  failed: ({ failed }) => orNothing(failed, formatCount),
  refused: ({ refused }) => orNothing(refused, formatCount),
  fallback: ({ fallback }) => orNothing(fallback, formatCount),
  p50: ({ p50 }) => formatMs(p50),
  p99: ({ p99 }) => formatMs(p99),
  bulkhead: ({ bulkhead }) => bulkhead || NOTHING,
  quota: ({ rateLimit }) => rateLimit || NOTHING,
};

/** The figures of a dependency, a key or a replica, in the list's columns. */
export class LineView {
  readonly element = fromTemplate('line');
  private readonly cells = Object.entries(CELLS).map(([name, read]) => ({
    read,
    value: find(`.${name} b`, this.element),
  }));

  update(line: Line & { trend?: Trend }, now: number): void {
    const { element } = this;
    const { name, level, state, circuit, observed, tags, since, notes, would } = line;
    element.dataset.level = level;
    element.classList.toggle('observed', observed === true);
    setText(find('.name', element), name || '""');
    setText(find('.tags', element), tags.join(' · '));
    setBadge(find('.badge', element), state, circuit);
    for (const { read, value } of this.cells) {
      const text = read(line);
      setText(value, text);
      value.parentElement?.classList.toggle('nothing', text === NOTHING);
    }
    const when = since && formatSince(since, now);
    const realSince = when && level === 'trouble' ? `Since ${when}.` : '';
    const wouldSince = when && level === 'would' ? [`Would be in trouble since ${when}.`] : [];
    setText(find('.since', element), realSince);
    setText(find('.notes span', element), notes.join(' '));
    find('.notes', element).hidden = !realSince && notes.length === 0;
    setText(find('.would', element), [...wouldSince, ...would].join(' '));
    this.drawTrend(line.trend ?? { answered: [], lost: [] });
  }

  private drawTrend({ answered, lost }: Trend): void {
    const svg = find<SVGElement>('.trend', this.element);
    const ground = answered.map(() => 0);
    const all = answered.map((count, index) => count + lost[index]!);
    setTop(svg, Math.max(1, ...all), TREND_COLUMNS);
    find('.good', svg).setAttribute('d', band(ground, answered, TREND_COLUMNS));
    find('.bad', svg).setAttribute('d', band(answered, all, TREND_COLUMNS));
  }
}
