import { inspect } from 'node:util';
import { MetadataScanner } from '@nestjs/core';
import { PRIORITIES, type PriorityLevel, toPriority } from '../core/priority.js';
import { disguise } from '../support/disguise.js';
import { isHttpRoute, isMessageHandler } from '../support/nest-internals.js';
import { BreakwaterConfigError } from '../support/options.js';
import { setRoutePriority } from '../transports/inbound/route-priority.js';

const DECLARED = 'breakwater:priority';

type Handler = (this: unknown, ...args: unknown[]) => unknown;

/** On a route or a controller: how much its requests, and the calls that they make, matter in an overload. Default `'normal'`. */
export function Priority(level: PriorityLevel): MethodDecorator & ClassDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    const priority = toPriority(level);
    if (priority) return Reflect.defineMetadata(DECLARED, priority, descriptor?.value ?? target);
    const place = key === undefined ? (target as Handler).name : `${target.constructor.name}.${String(key)}`;
    throw new BreakwaterConfigError(`${place} @Priority`, `${inspect(level)} is not one of ${PRIORITIES.join(', ')}.`);
  };
}

/** Gives each route of a class its own priority or the class's, before Nest registers it. Anywhere else, one is a mistake. */
export function settlePriorities(type: { name: string; prototype: Record<string, Handler> }): void {
  const { prototype } = type;
  const ofClass = Reflect.getMetadata(DECLARED, type) as PriorityLevel | undefined;
  let routes = 0;
  for (const name of new MetadataScanner().getAllMethodNames(prototype)) {
    const handler = prototype[name] as Handler;
    const own = Reflect.getMetadata(DECLARED, handler) as PriorityLevel | undefined;
    const priority = own ?? ofClass;
    if (!priority) continue;
    if (isHttpRoute(handler) || isMessageHandler(handler)) routes++;
    else if (own) throw misplaced(`${type.name}.${name}`);
    else continue;
    // Another heir of its class may have another priority.
    if (!own && !Object.hasOwn(prototype, name)) {
      const value = disguise(function (this: unknown, ...args: unknown[]) {
        return handler.apply(this, args);
      }, handler);
      Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
    }
    setRoutePriority(prototype[name] as Handler, priority);
  }
  if (ofClass && routes === 0) throw misplaced(type.name);
}

function misplaced(place: string): Error {
  return new BreakwaterConfigError(
    place,
    '@Priority works on routes, message handlers and their controllers. Elsewhere, use withCallContext({ priority }).',
  );
}
