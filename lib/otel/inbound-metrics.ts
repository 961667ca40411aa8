import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import { INBOUND } from '../transports/inbound/shedding/report.js';
import type { Shedder } from '../transports/inbound/shedding/shedder.js';
import { attributesOf, prefixed } from './attributes.js';

/** Reports the shedder's state. Gives the function that stops it. */
export function observeInbound(meter: Meter, shedder: Shedder): () => void {
  const gauge = (name: string, unit: string, description: string): ReturnType<Meter['createObservableUpDownCounter']> =>
    meter.createObservableUpDownCounter(prefixed(name), { unit, description });
  const overloaded = gauge('inbound.overloaded', '{process}', '1 while this process sheds incoming requests.');
  const queued = gauge('inbound.queued', '{request}', 'Incoming requests that wait to be started.');
  const attributes = attributesOf({ dependency: INBOUND, observed: shedder.report.isObserving });
  const collect: BatchObservableCallback = (result) => {
    result.observe(overloaded, shedder.report.episode ? 1 : 0, attributes);
    result.observe(queued, shedder.queued, attributes);
  };
  meter.addBatchObservableCallback(collect, [overloaded, queued]);
  return () => meter.removeBatchObservableCallback(collect, [overloaded, queued]);
}
