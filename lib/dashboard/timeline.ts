import { Subscription } from 'rxjs';
import { detached } from '../context/call-context.js';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import { History } from './history.js';
import { type Frame, FRAME_MS, MAX_FRAMES, type Traffic } from './view.js';

/** The dependencies with a history. Further ones show their state only. */
export const MAX_HISTORIES = 1000;
/** How long the recording goes on after the last look: five minutes. */
const LINGER_FRAMES = 300;

/** Records the registry's `traffic` while someone watches. At other times the registry builds no such event. */
export class Timeline {
  private readonly histories = new Map<string, History>();
  private recording = Subscription.EMPTY;
  private framesEnded = 0;
  private watchedAtFrame = 0;

  constructor(private readonly registry: DependencyRegistry) {}

  /** Starts the recording, or keeps it going. */
  watch(): void {
    this.watchedAtFrame = this.framesEnded;
    if (!this.recording.closed) return;
    const timer = detached(() => setInterval(() => this.endFrame(), FRAME_MS).unref());
    this.recording = new Subscription(() => clearInterval(timer));
    this.recording.add(this.registry.traffic.subscribe((event) => this.historyOf(event.dependency)?.count(event)));
  }

  stop(): void {
    this.recording.unsubscribe();
    this.histories.clear();
    this.framesEnded = 0;
  }

  /** `undefined` if nothing has been recorded of it. */
  trafficOf(name: string): Traffic | undefined {
    const history = this.histories.get(name);
    return history?.frames.length ? history.traffic(Math.min(this.framesEnded, MAX_FRAMES)) : undefined;
  }

  /** From here on it gets frames even if it has no calls. */
  framesOf(name: string): Frame[] {
    return this.historyOf(name)?.frames ?? [];
  }

  private historyOf(name: string): History | undefined {
    let history = this.histories.get(name);
    if (!history && this.histories.size < MAX_HISTORIES) {
      this.histories.set(name, (history = new History(this.registry.table.get(name))));
    }
    return history;
  }

  private endFrame(): void {
    for (const history of this.histories.values()) history.endFrame();
    if (++this.framesEnded - this.watchedAtFrame >= LINGER_FRAMES) this.stop();
  }
}
