/** The element that the page's markup is known to have. */
export function find<Found extends Element = HTMLElement>(selector: string, within: ParentNode = document): Found {
  const found = within.querySelector<Found>(selector);
  if (!found) throw new Error(`The page has no ${selector}`);
  return found;
}

/** A fresh copy of the page's `<template>` with this id. */
export function fromTemplate<Copy extends Element = HTMLElement>(id: string): Copy {
  return find('*', find<HTMLTemplateElement>(`#${id}`).content).cloneNode(true) as Copy;
}

/** The only way that data gets on the page. It writes only a change, since a screen reader announces every write. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows a state as a word, and as a colour. */
export function setBadge(element: HTMLElement, state: string, text = state): void {
  setText(element, text);
  element.dataset.state = state;
}

/** Makes these the children, in this order, and keeps the keyboard's focus on one that moves. */
export function setChildren(parent: Element, children: Element[]): void {
  if (children.length === parent.children.length && children.every((child, at) => child === parent.children[at]))
    return;
  const focused = document.activeElement;
  parent.replaceChildren(...children);
  if (focused instanceof HTMLElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

/** A new element with this text. */
export function make(tag: string, className: string, text = ''): HTMLElement {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** Keeps one view for each item, by its id, and gives them in the items' order. */
export function reuse<Item, Shown>(
  known: Map<string, Shown>,
  items: readonly Item[],
  idOf: (item: Item) => string,
  create: (item: Item) => Shown,
): Shown[] {
  const ids = new Set(items.map(idOf));
  for (const id of known.keys()) if (!ids.has(id)) known.delete(id);
  return items.map((item) => known.get(idOf(item)) ?? known.set(idOf(item), create(item)).get(idOf(item))!);
}
