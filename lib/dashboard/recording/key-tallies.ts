import type { Counts } from '../counts.js';
import type { Stopwatch } from './stopwatch.js';
import { Tally } from './tally.js';

/** Over all dependencies. */
const MAX_TALLIED_KEYS = 20_000;

interface Keys {
  /** Those that have lost a call, or would have. A poll looks at these only. */
  readonly suspect: Map<string, Tally>;
  readonly sound: Map<string, Tally>;
}

/** The calls of the keys that have had any in the last minute. */
export class KeyTallies {
  private readonly byDependency = new Map<string, Keys>();
  private size = 0;

  constructor(private readonly stopwatch: Stopwatch) {}

  add(dependency: string, key: string, ending: keyof Counts): void {
    let keys = this.byDependency.get(dependency);
    if (!keys) this.byDependency.set(dependency, (keys = { suspect: new Map(), sound: new Map() }));
    const isSound = ending === 'answered' || ending === 'cached';
    let tally = keys.suspect.get(key) ?? keys.sound.get(key);
    if (!tally) {
      if (this.size >= MAX_TALLIED_KEYS && (isSound || !this.makeRoom())) return;
      this.size++;
      keys.sound.set(key, (tally = new Tally()));
    }
    if (!isSound && keys.sound.delete(key)) keys.suspect.set(key, tally);
    tally.add(ending, this.stopwatch);
  }

  of(dependency: string, key: string): Tally | undefined {
    const keys = this.byDependency.get(dependency);
    return keys?.suspect.get(key) ?? keys?.sound.get(key);
  }

  suspectsOf(dependency: string): Iterable<string> {
    return this.byDependency.get(dependency)?.suspect.keys() ?? [];
  }

  /** Forgets the keys with no calls, and clears those that have only been answered for a minute. */
  sweep(): void {
    const span = this.stopwatch.span();
    for (const { suspect, sound } of this.byDependency.values()) {
      for (const [key, tally] of suspect) {
        const { answered, cached, ...others } = tally.read(span).counts;
        if (Object.keys(others).length === 0 && suspect.delete(key)) sound.set(key, tally);
      }
      for (const [key, tally] of sound) if (tally.isEmpty(span) && sound.delete(key)) this.size--;
    }
  }

  /** A key that fails takes the place of one that does not. */
  private makeRoom(): boolean {
    for (const { sound } of this.byDependency.values()) {
      for (const key of sound.keys()) {
        sound.delete(key);
        this.size--;
        return true;
      }
    }
    return false;
  }
}
