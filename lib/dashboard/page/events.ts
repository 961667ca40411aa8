import type { Entry } from '../view.js';
import { find, fromTemplate, setText } from './dom.js';
import { formatTime } from './format.js';

/** The list shows only a few lines at once, so the starts of the latest outages go above the rest. */
const MAX_RAISED = 2;

export function showEvents(newestFirst: Entry[]): void {
  const raised = newestFirst.filter(({ isOngoing, observed }) => isOngoing && !observed).slice(0, MAX_RAISED);
  const entries = [...new Set([...raised, ...newestFirst])];
  const list = find('#journal');
  find('#quiet').hidden = entries.length > 0;
  list.hidden = entries.length === 0;
  while (list.children.length > entries.length) list.lastElementChild?.remove();
  for (const [index, entry] of entries.entries()) {
    const { at, dependency, key, isStateChange, observed, text } = entry;
    const item = list.children[index] ?? list.appendChild(fromTemplate('entry'));
    item.classList.toggle('change', isStateChange && !observed);
    setText(find('time', item), formatTime(at));
    setText(find('.name', item), dependency);
    setText(find('.key', item), key === '' ? '""' : (key ?? ''));
    setText(find('.text', item), text);
    find('.text', item).classList.toggle('would', observed === true);
    setText(find('small', item), detailsOf(entry));
  }
}

function detailsOf({ at, lastAt, count, isOngoing, where }: Entry): string {
  const run = count > 1 && `× ${count}${lastAt - at >= 1000 ? `, until ${formatTime(lastAt)}` : ''}`;
  return [run, isOngoing && 'not over yet', where].filter(Boolean).join(' · ');
}
