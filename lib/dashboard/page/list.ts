import { MAX_OPEN, type View } from '../view.js';
import { find, reuse, setChildren, setText } from './dom.js';
import { counted } from './format.js';
import { Hold } from './hold.js';
import { RowView } from './row.js';

/** An application with so few dependencies starts with their charts showing. */
const FEW = 3;
const USUAL_HINT = 'Worst first. Counts cover the last minute, or the time since the page was opened.';

/** The dependencies, and which of them are open. */
export class List {
  private readonly element = find('#rows');
  readonly hold = new Hold(this.element, () => this.arrange(false));
  private readonly rows = new Map<string, RowView>();
  private worstFirst: RowView[] = [];
  /** In the order that they were opened. */
  private readonly opened = new Set<string>();
  private isFirst = true;
  private question = '';

  constructor(private readonly onOpen: () => void) {}

  get open(): string[] {
    return [...this.opened];
  }

  /** The answer to a new `question` is always sorted. */
  update(view: View, question: string): void {
    const startsOpen = this.isFirst && view.total <= FEW;
    const isHeld = question === this.question && this.hold.row !== undefined;
    this.isFirst &&= view.total === 0;
    this.question = question;
    const rows = reuse(
      this.rows,
      view.rows,
      ({ name }) => name,
      ({ name }) => this.create(name, startsOpen),
    );
    rows.forEach((row, index) => row.update(view.rows[index]!, view.now, isHeld));
    this.worstFirst = rows.sort((a, b) => b.score - a.score);
    this.arrange(isHeld);
    setText(find('#count'), summaryOf(view));
  }

  /** While the order is held, new rows go last, and the hint names the worst. */
  private arrange(isHeld: boolean): void {
    const sorted = this.worstFirst.map(({ element }) => element);
    const current = new Set<Element>(sorted);
    const kept = isHeld ? [...this.element.children].filter((element) => current.has(element)) : [];
    const shown = [...new Set([...kept, ...sorted])];
    setChildren(this.element, shown);
    const isBehind = shown.some((element, index) => element !== sorted[index]);
    const [worst] = this.worstFirst;
    const hint = `Order held until you leave the list.${worst?.score ? ` Worst now: ${worst.name}` : ''}`;
    setText(find('#hint'), isBehind ? hint : USUAL_HINT);
    find('#hint').classList.toggle('held', isBehind);
  }

  private create(name: string, startsOpen: boolean): RowView {
    const row = new RowView(name);
    row.details.addEventListener('toggle', () => this.toggled(row));
    row.details.open = startsOpen || this.opened.has(name);
    return row;
  }

  private toggled({ name, details }: RowView): void {
    if (!details.open) return void this.opened.delete(name);
    this.opened.add(name);
    for (const oldest of this.open.slice(0, -MAX_OPEN)) {
      this.opened.delete(oldest);
      this.rows.get(oldest)?.details.removeAttribute('open');
    }
    this.onOpen();
  }
}

function summaryOf({ total, troubled, wouldBeTroubled, matching, rows }: View): string {
  if (total === 0) return 'No dependency has been declared or called yet.';
  const would = wouldBeTroubled > 0 ? `, and ${wouldBeTroubled} would be if enforced` : '';
  const all = `${counted(total, 'dependency', 'dependencies')}, ${troubled || 'none'} in trouble${would}.`;
  if (rows.length < matching) return `${all} Showing the first ${rows.length} of ${matching}: filter to see others.`;
  return matching < total ? `${all} The filter matches ${matching || 'none'}.` : all;
}
