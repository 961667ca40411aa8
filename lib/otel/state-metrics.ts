import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import type { DependencyRegistry } from '../registry/dependency.registry.js';
import { ALL_METRICS, attributesOf, prefixed } from './attributes.js';

/** Reads the registry each time metrics are collected, and never in between. Gives the function that stops it. */
export function observeState(meter: Meter, registry: DependencyRegistry): () => void {
  const gauges = ALL_METRICS.flatMap(({ gauges = [] }) => gauges).map(({ name, unit, description, read }) => ({
    read,
    instrument: meter.createObservableUpDownCounter(prefixed(name), { unit, description }),
  }));

  /** By dependency, whether it has been reported as observed, as enforced, or as both. */
  const reported = new Map<string, Set<boolean>>();

  const collect: BatchObservableCallback = (result) => {
    for (const [dependency, snapshot] of Object.entries(registry.snapshot())) {
      const ways = reported.get(dependency) ?? new Set();
      if (snapshot.mode !== 'off') reported.set(dependency, ways.add(snapshot.mode === 'observe'));
      for (const observed of ways) {
        // The SDK repeats a series' last value for ever, which would show a circuit as open after the kill switch.
        const isCurrent = snapshot.mode === (observed ? 'observe' : 'enforce');
        for (const { read, instrument } of gauges) {
          read(snapshot, (value, labels) =>
            result.observe(instrument, isCurrent ? value : 0, attributesOf({ dependency, observed }, labels)),
          );
        }
      }
    }
  };

  const instruments = gauges.map(({ instrument }) => instrument);
  meter.addBatchObservableCallback(collect, instruments);
  return () => meter.removeBatchObservableCallback(collect, instruments);
}
