/** Reads a list in which names and values take turns, as Redis and `writeHead` have them. */
export function pairsIn<Item>(list: readonly Item[]): [name: Item, value: Item | undefined][] {
  return list.flatMap((name, at): [Item, Item | undefined][] => (at % 2 === 0 ? [[name, list[at + 1]]] : []));
}
