import type { UserValue } from '../support/shapes.js';

/** Each value is a number, a name from the code or a word from a fixed list: never a key or an error's text. */
export type Labels = Record<string, string | number>;

/** Names of instruments, labels and span events are given without the `breakwater.` that they all get. */
export interface Instrument {
  readonly name: string;
  readonly unit: string;
  readonly description: string;
}

export interface EventCounter extends Instrument {
  /** The `type` of the events that it counts. */
  readonly event: string;
  /** Further labels, or `undefined` to leave the event out. */
  labels?(event: UserValue): Labels | undefined;
}

export interface StateGauge extends Instrument {
  /** Gets a dependency's snapshot each time metrics are collected. */
  read(snapshot: UserValue, observe: (value: number, labels?: Labels) => void): void;
}

export interface SpanEvent {
  readonly name: string;
  /** The `type` of the events that it stands for. */
  readonly event: string;
  labels?(event: UserValue): Labels;
}

/** An event that is logged, and counted in the snapshot's `recent`. */
export interface Incident {
  readonly event: string;
  /** It is routine, and news only to someone who is trying the policies out. */
  readonly onlyObserved?: boolean;
  /** What it is counted as, or `undefined` to leave it out. */
  kind(event: UserValue): string | undefined;
  /** Ends the sentence "The call was …". */
  say(event: UserValue): string;
}

/** What a policy reports, as data, so that no policy imports OpenTelemetry. */
export interface PolicyMetrics {
  readonly incidents?: readonly Incident[];
  readonly counters?: readonly EventCounter[];
  readonly gauges?: readonly StateGauge[];
  readonly spanEvents?: readonly SpanEvent[];
}

export const toSeconds = (ms: number): number => ms / 1000;

/** A gauge with one value for each dependency. Anything but a finite number is left out. */
export function gauge(
  name: string,
  unit: string,
  description: string,
  valueOf: (snapshot: UserValue) => number | undefined,
): StateGauge {
  return {
    name,
    unit,
    description,
    read(snapshot, observe): void {
      const value = valueOf(snapshot);
      if (Number.isFinite(value)) observe(value as number);
    },
  };
}
