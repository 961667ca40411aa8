import { MAX_OPEN, type View } from '../view.js';
import { find, setChildren, setText } from './dom.js';
import { RowView } from './row.js';

/** An application with so few dependencies starts with their charts showing. */
const FEW = 3;

/** The dependencies, and which of them are open. */
export class List {
  private rows = new Map<string, RowView>();
  /** In the order that they were opened. */
  private readonly opened = new Set<string>();
  private isFirst = true;

  constructor(private readonly onOpen: () => void) {}

  get open(): string[] {
    return [...this.opened];
  }

  update(view: View): void {
    const startsOpen = this.isFirst && view.total <= FEW;
    this.isFirst &&= view.total === 0;
    const known = this.rows;
    this.rows = new Map();
    for (const data of view.rows) {
      const row = known.get(data.name) ?? this.create(data.name, startsOpen);
      this.rows.set(data.name, row);
      row.update(data);
    }
    setChildren(
      find('#rows'),
      [...this.rows.values()].map(({ element }) => element),
    );
    setText(find('#count'), summaryOf(view));
  }

  private create(name: string, startsOpen: boolean): RowView {
    const row = new RowView(name);
    row.element.addEventListener('toggle', () => this.toggled(row));
    row.element.open = startsOpen || this.opened.has(name);
    return row;
  }

  private toggled({ name, element }: RowView): void {
    if (!element.open) return void this.opened.delete(name);
    this.opened.add(name);
    for (const oldest of this.open.slice(0, -MAX_OPEN)) {
      this.opened.delete(oldest);
      this.rows.get(oldest)?.element.removeAttribute('open');
    }
    this.onOpen();
  }
}

function summaryOf({ total, troubled, matching, rows }: View): string {
  if (total === 0) return 'No dependency has been declared or called yet.';
  const all = `${total} ${total === 1 ? 'dependency' : 'dependencies'}, ${troubled || 'none'} in trouble.`;
  if (rows.length < matching) return `${all} Showing the first ${rows.length} of ${matching}: filter to see others.`;
  return matching < total ? `${all} The filter matches ${matching || 'none'}.` : all;
}
