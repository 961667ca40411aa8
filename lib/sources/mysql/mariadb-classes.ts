import { EventEmitter } from 'node:events';
import { dig } from '../../support/shapes.js';
import type { AnyFunction } from '../drivers/wrap.js';

/** Of the two internal classes that every one of mariadb's interfaces goes through. */
export interface Prototypes {
  readonly connection: object;
  readonly pool: object;
}

interface Bundle {
  createConnection(options: object): unknown;
  createPool(options: object): { end(done: () => void): unknown };
}

/** With a stream that never comes, they open no socket and set no timer. */
const INERT = { stream: () => undefined, connectTimeout: 0, minimumIdle: 0 };

export function prototypesInSource(load: (file: string) => unknown): Prototypes {
  const prototypeIn = (exported: unknown): object =>
    ((dig(exported, 'default') ?? exported) as AnyFunction).prototype as object;
  return { connection: prototypeIn(load('lib/connection.js')), pool: prototypeIn(load('lib/pool.js')) };
}

/** A bundle exports neither class, and keeps their instances in private fields. */
export function prototypesInBundle(exported: unknown): Prototypes {
  const bundle = exported as Bundle;
  return {
    connection: firstListenedTo(() => bundle.createConnection(INERT)),
    pool: firstListenedTo(() => bundle.createPool(INERT).end(() => undefined)),
  };
}

/** The prototype of the first emitter of a class of its own that `construct` listens to. Both constructors listen to `this`. */
function firstListenedTo(construct: () => unknown): object {
  const emitter = EventEmitter.prototype as unknown as { on: AnyFunction };
  const { on } = emitter;
  let found: object | undefined;
  emitter.on = function (...args: unknown[]): unknown {
    const prototype = Object.getPrototypeOf(this) as object;
    if (prototype !== emitter) found ??= prototype;
    return on.apply(this, args);
  };
  try {
    construct();
  } finally {
    emitter.on = on;
  }
  if (!found) throw new TypeError('its classes were not found');
  return found;
}
