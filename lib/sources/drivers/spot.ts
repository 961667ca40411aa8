import { CLIENT_SPOTTERS } from './list.js';

/** A provider, its field, and that field's own, as in `service.db.$client`. */
const MAX_DEPTH = 2;
const MAX_FIELDS = 100;

/** Patches the drivers of any clients among these values or their fields. It finds copies that the disk does not show. */
export function spotClients(values: readonly unknown[]): void {
  const seen = new Set<unknown>();
  let level = values;
  for (let depth = 0; depth <= MAX_DEPTH; depth++) {
    level = level.flatMap((value) => {
      if (Object(value) !== value || seen.has(value)) return [];
      seen.add(value);
      return inspect(value as object, depth < MAX_DEPTH);
    });
  }
}

function inspect(value: object, wantsFields: boolean): unknown[] {
  try {
    if (Array.isArray(value) || ArrayBuffer.isView(value)) return [];
    for (const spot of CLIENT_SPOTTERS) spot(value);
    const names = wantsFields ? Object.keys(value).slice(0, MAX_FIELDS) : [];
    // No getter is run.
    return names.map((name): unknown => Object.getOwnPropertyDescriptor(value, name)?.value);
  } catch {
    // A proxy may refuse to be read outside a request.
    return [];
  }
}
