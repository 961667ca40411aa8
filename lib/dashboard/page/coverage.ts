import { type Coverage, MAX_ROWS } from '../view.js';
import { find, make, setText } from './dom.js';
import { counted } from './format.js';
import { fetchCoverage } from './server.js';

/** What is protected, and what is not. It is read when the page loads and when its dialog opens, and never polled. */
export class CoverageView {
  private readonly dialog = find<HTMLDialogElement>('#coverage');
  private readonly filter = find<HTMLInputElement>('#coverage-filter');
  private coverage: Coverage = { methods: [], unprotected: [] };

  constructor() {
    find('#show-coverage').addEventListener('click', () => {
      this.dialog.showModal();
      void this.load();
    });
    find('#close-coverage').addEventListener('click', () => this.dialog.close());
    this.filter.addEventListener('input', () => this.draw());
  }

  async load(): Promise<void> {
    const answer = await fetchCoverage();
    if (typeof answer === 'string') return setText(find('#coverage-note'), answer);
    this.coverage = answer;
    const { length } = answer.unprotected;
    setText(find('#show-coverage'), length > 0 ? `Coverage: ${length} unprotected` : 'Coverage');
    setText(find('#coverage-note'), 'Of the process that answered, since its boot.');
    if (this.dialog.open) this.draw();
  }

  private draw(): void {
    const { methods, unprotected } = this.coverage;
    const wanted = this.filter.value.trim().toLowerCase();
    const has = (...texts: string[]): boolean => texts.some((text) => text.toLowerCase().includes(wanted));
    const targets = unprotected.filter(({ target, kind }) => has(target, kind));
    const found = methods.filter(({ method, dependency }) => has(method, dependency));
    fill(find('#unprotected'), targets, targetItem, wanted ? 'None matches.' : 'No unprotected call has been seen.');
    fill(find('#methods'), found, methodItem, wanted ? 'None matches.' : 'No method is protected yet.');
  }
}

function fill<Item>(list: Element, items: Item[], draw: (item: Item) => Element, ifEmpty: string): void {
  const left = items.length - MAX_ROWS;
  const remark = items.length === 0 ? ifEmpty : left > 0 && `${left} more: filter to see them.`;
  list.replaceChildren(...items.slice(0, MAX_ROWS).map(draw), ...(remark ? [make('li', 'remark', remark)] : []));
}

function itemOf(name: string, tags: string, ...rest: Element[]): Element {
  const [item, who] = [make('li', ''), make('div', '')];
  who.append(make('bdi', 'name', name), ' ', make('small', '', tags));
  item.append(who, ...rest);
  return item;
}

function targetItem({ kind, target, outside, noDeadline }: Coverage['unprotected'][number]): Element {
  const counts = [
    outside > 0 && `${counted(outside, 'call')} outside any protected call`,
    noDeadline > 0 && `${counted(noDeadline, 'call')} with no deadline`,
  ];
  return itemOf(target, kind, make('div', '', counts.filter(Boolean).join(', ')));
}

function methodItem({ method, dependency, mode, policies }: Coverage['methods'][number]): Element {
  const list = Object.keys(policies).length > 0 ? make('dl', '') : make('p', '', 'No policy applies.');
  for (const [policy, options] of Object.entries(policies)) {
    const values = make('dd', '');
    for (const [option, { value, from }] of Object.entries(options)) {
      const shown = make('span', from === 'built-in' ? 'option' : 'option given', `${option} ${String(value)} `);
      shown.append(make('small', '', `(${from})`));
      values.append(shown, ' ');
    }
    list.append(make('dt', '', policy), values);
  }
  const modes: Record<string, string> = { observe: ' · observing only', off: ' · off' };
  return itemOf(method, dependency + (modes[mode] ?? ''), list);
}
