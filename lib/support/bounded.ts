/** How many keys, payloads and origins are remembered in one place. */
export const MAX_REMEMBERED = 1000;

/** Adds to a map that holds at most `MAX_REMEMBERED` entries, the newest. */
export function setBounded<Value>(map: Map<string, Value>, key: string, value: Value): void {
  if (map.set(key, value).size > MAX_REMEMBERED) map.delete(map.keys().next().value as string);
}

/** The same for a list. */
export function pushBounded<Item>(list: Item[], item: Item, max = MAX_REMEMBERED): void {
  if (list.push(item) > max) list.shift();
}
