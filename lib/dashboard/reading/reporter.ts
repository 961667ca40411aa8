import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { CircuitHealthIndicator } from '../../nest/health/circuit.health.js';
import type { DependencyRegistry } from '../../registry/dependency.registry.js';
import type { InboundGate } from '../../transports/inbound/gate.js';
import { rounded, sumOf } from '../counts.js';
import { EventLog } from '../recording/event-log.js';
import { Recorder } from '../recording/recorder.js';
import { FORMAT, type Report, type Shedding } from '../report.js';
import { pickEvents } from '../select.js';
import { levelOf, worstFirst } from '../trouble.js';
import type { Entry, Instance, Query } from '../view.js';
import { explainEvent } from '../words/reasons.js';
import { readDependency } from './dependency.js';
import { byDependency } from './flights.js';

/** Says what this process sees. */
export class Reporter {
  readonly instance: Instance = {
    id: randomUUID().slice(0, 8),
    name: `${hostname()}, process ${process.pid}`,
    startedAt: Date.now(),
  };

  private readonly log: EventLog;
  private readonly recorder: Recorder;
  private isStopped = false;

  constructor(
    private readonly registry: DependencyRegistry,
    private readonly health: CircuitHealthIndicator,
    private readonly gate: InboundGate,
  ) {
    this.recorder = new Recorder(registry);
    this.log = new EventLog(registry.table.catalogue);
    // From boot, since the page is opened after the trouble began. A call that simply succeeds has no such event.
    registry.events.subscribe((event) => this.log.write(event));
  }

  /** It has every dependency, with the keys, frames and events that the queries ask for. */
  report(queries: readonly Query[]): Report {
    const { table } = this.registry;
    const recording = this.recorder.watch();
    const { status, dependencies: snapshots } = this.health.report();
    const runs = byDependency(recording.inFlight.all());
    const sources = { table, recording, log: this.log, runs, span: recording.stopwatch.span(), queries };
    const dependencies = Object.values(snapshots).map((snapshot) => readDependency(snapshot, sources));
    if (this.isStopped) this.recorder.stop();
    return {
      format: FORMAT,
      instance: this.instance,
      health: status,
      shedding: this.shedding(),
      total: dependencies.length,
      troubled: dependencies.filter(({ score }) => levelOf(score) === 'trouble').length,
      rate: rounded(sumOf(dependencies, ({ rate }) => rate)),
      dependencies: dependencies.sort(worstFirst),
      events: this.events(queries),
    };
  }

  /** A later report starts no recording. */
  stop(): void {
    this.isStopped = true;
    this.recorder.stop();
  }

  private shedding(): Shedding | undefined {
    const { shedder } = this.gate;
    const episode = shedder?.report.episode;
    if (!episode) return undefined;
    const since = Math.round(Date.now() - (this.registry.table.runtime.clock.now() - episode.since));
    return { since, observed: shedder.report.isObserving, shed: episode.shed, queued: shedder.queued };
  }

  private events(queries: readonly Query[]): Entry[] {
    const all = this.log.all((name, key) => this.registry.table.get(name).partitions?.find(key) !== undefined);
    const picked = new Set(queries.flatMap(({ filter }) => pickEvents(all, filter)));
    return all
      .filter((entry) => picked.has(entry))
      .map(({ at, lastAt, dependency, key, text, count, isStateChange, observed, isOngoing }) => {
        return { at, lastAt, dependency, key, text: explainEvent(text), count, isStateChange, observed, isOngoing };
      });
  }
}
