import type { Catalogue } from '../../registry/catalogue.js';
import type { BreakwaterEvent } from '../../registry/policy-types.js';
import { setBounded } from '../../support/bounded.js';
import type { Entry } from '../view.js';

/** For each dependency, and again for its keys together, so that a loud one cannot push out the others' events. */
const MAX_ENTRIES = 20;
/** Of those, the starts of outages, which are not pushed out. */
const MAX_ONGOING = 10;
/** A run of like events ends with a gap this long. */
const GAP_MS = 60_000;

interface Logged extends Entry {
  readonly order: number;
  /** No later event joins it. */
  isSealed: boolean;
}

/** The events of one dependency. Both lists are newest first. */
interface Book {
  readonly own: Logged[];
  readonly ofKeys: Logged[];
  /** Its latest run of refusals and timeouts. */
  losses?: { readonly since: number; readonly observed: boolean; lastAt: number };
}

/** The latest of the registry's `events`, in words. It keeps no event, and so no error. */
export class EventLog {
  private readonly books = new Map<string, Book>();
  private written = 0;

  constructor(private readonly catalogue: Catalogue) {}

  write(event: BreakwaterEvent): void {
    const { dependency, partition: key, observed, type } = event;
    const at = Date.now();
    const text = this.catalogue.describe(event);
    const book = this.books.get(dependency) ?? { own: [], ofKeys: [] };
    const entries = key === undefined ? book.own : book.ofKeys;
    if (type === 'refused' || type === 'deadline') noteLoss(book, at, observed === true);

    const turn = turnOf(event);
    // So that the order of the entries still tells the story.
    if (turn) for (const entry of entries) if (entry.key === key) Object.assign(entry, SEALED);
    const run = entries.find((entry) => !entry.isSealed && entry.key === key && entry.text === text);
    // The probes of one outage share their lines, however far apart they come.
    if (run && (at - run.lastAt < GAP_MS || type === 'state-change')) {
      run.count++;
      run.lastAt = at;
      return;
    }

    const isOngoing = turn === 'start' && entries.filter((entry) => entry.isOngoing).length < MAX_ONGOING;
    const kind = { isStateChange: turn !== undefined, isOngoing, observed, isSealed: false };
    entries.unshift({ at, lastAt: at, dependency, key, text, count: 1, order: this.written++, ...kind });
    if (entries.length > MAX_ENTRIES) dropStalest(entries);
    // So that the dependency which has been quiet for longest is the one that is forgotten.
    this.books.delete(dependency);
    setBounded(this.books, dependency, book);
  }

  /** When the dependency's refusals and timeouts began, if they are still coming. */
  lossesSince(dependency: string, observed: boolean): number | undefined {
    const losses = this.books.get(dependency)?.losses;
    return losses?.observed === observed && Date.now() - losses.lastAt < GAP_MS ? losses.since : undefined;
  }

  /** Newest first. A key that is evicted with its circuit open has no event to end its outage. */
  all(hasKey: (dependency: string, key: string) => boolean): Entry[] {
    const entries = [...this.books.values()].flatMap(({ own, ofKeys }) => [...own, ...ofKeys]);
    for (const entry of entries) entry.isOngoing &&= entry.key === undefined || hasKey(entry.dependency, entry.key);
    return entries.sort((a, b) => b.order - a.order);
  }
}

const SEALED = { isSealed: true, isOngoing: false };

/** Whether an outage or an overload starts or ends with it. A probe that fails is neither. */
function turnOf(event: BreakwaterEvent): 'start' | 'end' | undefined {
  if (event.type === 'overload') return event.state === 'started' ? 'start' : 'end';
  if (event.type !== 'state-change') return undefined;
  return event.from === 'closed' ? 'start' : event.to === 'closed' ? 'end' : undefined;
}

function noteLoss(book: Book, at: number, observed: boolean): void {
  if (book.losses?.observed === observed && at - book.losses.lastAt < GAP_MS) book.losses.lastAt = at;
  else book.losses = { since: at, lastAt: at, observed };
}

function dropStalest(entries: Logged[]): void {
  const stalest = entries
    .filter(({ isOngoing }) => !isOngoing)
    .reduce((found, entry) => (entry.lastAt <= found.lastAt ? entry : found));
  entries.splice(entries.indexOf(stalest), 1);
}
