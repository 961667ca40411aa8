import type { View } from '../view.js';
import { find, fromTemplate, setText } from './dom.js';
import { formatSince } from './format.js';

/** This service's own overload comes above its dependencies. */
export function showOverloads({ overloads, now }: View): void {
  const list = find('#overloads');
  list.hidden = overloads.length === 0;
  while (list.children.length > overloads.length) list.lastElementChild?.remove();
  for (const [index, { observed, since, text }] of overloads.entries()) {
    const banner = list.children[index] ?? list.appendChild(fromTemplate('overload'));
    const what = observed ? 'Would be shedding' : 'Shedding';
    banner.classList.toggle('would', observed);
    setText(find('b', banner), `${what} incoming requests since ${formatSince({ at: since }, now)}.`);
    setText(find('span', banner), text);
  }
}
