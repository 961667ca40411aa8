import type { Row } from '../view.js';
import { addChart, type DrawChart } from './chart.js';
import { CHARTS } from './charts.js';
import { find, fromTemplate, make, setText } from './dom.js';
import { LineView } from './line.js';
import { Sublist } from './sublist.js';

/** A score must change by this factor to move its row, so that rows of a kind do not keep trading places. */
const SLACK = 1.25;

/** One dependency in the list. It opens to show its charts and its replicas, and always shows its keys. */
export class RowView {
  readonly element = make('div', 'row');
  readonly details = fromTemplate<HTMLDetailsElement>('row');
  /** What it is sorted by. */
  score = 0;

  private readonly line = new LineView();
  private readonly keys: Sublist;
  private readonly replicas: Sublist;
  private readonly more = make('p', 'more');
  private charts: DrawChart[] | undefined = undefined;

  constructor(readonly name: string) {
    this.keys = new Sublist('keys', `Keys of ${name}`);
    this.replicas = new Sublist('by-replica', `Replicas with ${name}`);
    this.details.ariaLabel = name;
    find('summary', this.details).append(this.line.element);
    find('.charts', this.details).before(this.replicas.element);
    this.element.append(this.details, this.keys.element, this.more);
  }

  update(row: Row, now: number, isHeld: boolean): void {
    const { element } = this;
    const { level, score, keys, replicas = [], moreKeys = '', frames } = row;
    if (level !== element.dataset.level || score > this.score * SLACK || score * SLACK < this.score) this.score = score;
    element.dataset.level = level;
    this.line.update(row, now);
    this.keys.update(keys, now, isHeld);
    this.replicas.update(replicas, now, isHeld);
    setText(this.more, moreKeys);
    if (!frames) return;
    this.charts ??= CHARTS.map((chart) => addChart(find('.charts', element), chart));
    for (const draw of this.charts) draw(frames, now);
  }
}
