import { Subscription } from 'rxjs';
import type { DependencyRegistry } from '../../registry/dependency.registry.js';
import type { BreakwaterEvent, TrafficEvent } from '../../registry/policy-types.js';
import type { Counts } from '../counts.js';
import { FRAME_MS } from '../view.js';
import { endingOfAttempt, endingOfCall, endingOfRefusal } from './endings.js';
import { History } from './history.js';
import { InFlight } from './in-flight.js';
import { KeyTallies } from './key-tallies.js';
import { SLICE_MS, Stopwatch } from './stopwatch.js';
import { targetIn } from './targets.js';

/** The dependencies with a history. Further ones show their state only. */
const MAX_HISTORIES = 1000;

/** What has become of calls since someone began to watch. */
export class Recording {
  readonly stopwatch: Stopwatch;
  readonly keys: KeyTallies;
  readonly inFlight: InFlight;
  readonly histories = new Map<string, History>();

  private readonly listening = new Subscription();

  constructor(private readonly registry: DependencyRegistry) {
    this.stopwatch = new Stopwatch(registry.table.runtime.clock);
    this.keys = new KeyTallies(this.stopwatch);
    this.inFlight = new InFlight(registry.table);
    this.listening.add(registry.traffic.subscribe((event) => this.onTraffic(event)));
    this.listening.add(registry.events.subscribe((event) => this.onEvent(event)));
  }

  /** From here on it gets frames even if it has no calls. */
  historyOf(name: string): History | undefined {
    let history = this.histories.get(name);
    if (!history && this.histories.size < MAX_HISTORIES) {
      this.histories.set(name, (history = new History(this.registry.table.get(name), this.stopwatch)));
    }
    return history;
  }

  tick(): void {
    const elapsedMs = this.stopwatch.tick();
    for (const history of this.histories.values()) history.endFrame(elapsedMs);
    this.inFlight.sweep();
    if (this.stopwatch.ticks % (SLICE_MS / FRAME_MS) === 0) this.keys.sweep();
  }

  stop(): void {
    this.listening.unsubscribe();
    this.inFlight.stop();
  }

  private onTraffic(event: TrafficEvent): void {
    const history = this.historyOf(event.dependency);
    if (!history) return;
    if (event.type === 'call') return this.countCall(history, event.partition, endingOfCall(event.outcome));
    history.countAttempt(event);
    this.countAtTarget(history, event.partition, endingOfAttempt(event.outcome));
  }

  private onEvent(event: BreakwaterEvent): void {
    if (event.type !== 'refused' && event.type !== 'deadline') return;
    const history = this.historyOf(event.dependency);
    if (!history) return;
    if (event.observed) this.countCall(history, event.partition, 'would');
    else if (event.type === 'refused') this.countAtTarget(history, event.partition, endingOfRefusal(event.reason));
  }

  private countCall(history: History, key: string | undefined, ending: keyof Counts | undefined): void {
    if (!ending) return;
    history.countCall(ending);
    if (key !== undefined) this.keys.add(history.dependency.name, key, ending);
  }

  /** One call may visit several targets, so a target's figures are those of its attempts and refusals. */
  private countAtTarget({ dependency }: History, key: string | undefined, ending: keyof Counts | undefined): void {
    if (key === undefined || !ending) return;
    const target = targetIn(dependency, key);
    if (target === undefined) return;
    this.keys.add(dependency.name, target, ending);
    if (key !== target) this.keys.add(dependency.name, key, ending);
  }
}
