import type { Entry } from '../view.js';
import { find, fromTemplate, setText } from './dom.js';

export function showEvents(entries: Entry[]): void {
  const list = find('#journal');
  find('#quiet').hidden = entries.length > 0;
  list.hidden = entries.length === 0;
  while (list.children.length > entries.length) list.lastElementChild?.remove();
  for (const [index, { at, dependency, key, otherKeys, isStateChange, text, count }] of entries.entries()) {
    const item = list.children[index] ?? list.appendChild(fromTemplate('entry'));
    item.classList.toggle('change', isStateChange);
    setText(find('time', item), timeOf(at));
    setText(find('.name', item), dependency);
    setText(find('.key', item), key === undefined ? '' : `${key}${otherKeys ? ' and others' : ''}`);
    setText(find('.text', item), text);
    setText(find('small', item), count > 1 ? `× ${count}` : '');
  }
}

/** In the browser's time zone, with the day unless it is today. */
export function timeOf(at: number): string {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleTimeString('en-GB', isToday ? {} : { day: 'numeric', month: 'short' });
}
