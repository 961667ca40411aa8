import { types } from 'node:util';
import {
  ancestry,
  classResilient,
  knownDefinition,
  methodsOf,
  type PolicyUse,
} from '../core/decorators/definitions.js';
import { definitionFor } from '../core/decorators/protect.js';
import { declaredKind } from '../core/results/declared-kind.js';
import { LogLine } from '../support/log-line.js';
import { logger } from '../support/logger.js';
import { dig } from '../support/shapes.js';

const HOOKS = new Set<unknown>([
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
]);

const REASONS = {
  hook: 'a lifecycle hook',
  unprotected: '@Unprotected',
  fallback: 'a fallback',
  unknown: 'not known to be asynchronous: make it async, or give it a return type and a decorator',
  property: 'a property: make it a method',
};
const MAX_NAMED = 50;

interface Member {
  readonly key: string | symbol;
  /** The prototype that has it. */
  readonly holder: object;
  readonly descriptor: PropertyDescriptor;
  /** Why its class's `@Resilient` leaves it out, if it does. */
  readonly skipped: keyof typeof REASONS | undefined;
}

/** Why a class's `@Resilient` does not apply to a method, which `holder` has, if it does not. */
export function exemptionOf(prototype: object, holder: object, key: string | symbol): Member['skipped'] {
  if (HOOKS.has(key)) return 'hook';
  if (knownDefinition(holder)?.unprotected.has(key)) return 'unprotected';
  return fallbacksOf(prototype).has(key) ? 'fallback' : undefined;
}

const fallbacks = new WeakMap<object, Set<unknown>>();

/** A fallback must answer when its dependency's circuit is open, and its answers must not close that. */
function fallbacksOf(prototype: object): Set<unknown> {
  let names = fallbacks.get(prototype);
  if (names) return names;
  const uses = methodsOf(prototype).flatMap((definition) =>
    definition.uses.filter(({ policy }) => policy.name === 'fallback'),
  );
  const handlerOf = ({ read }: PolicyUse): unknown => {
    try {
      return dig(read('', prototype).options, 'handler');
    } catch {
      // The boot throws it again, and names the method.
      return undefined;
    }
  };
  fallbacks.set(prototype, (names = new Set(uses.map(handlerOf))));
  return names;
}

/** A class's methods, with those that it inherits. The last prototype is `Object`'s. */
function membersOf(prototype: object): Member[] {
  const holders = ancestry(prototype).slice(0, -1);
  return [...new Set(holders.flatMap((holder) => Reflect.ownKeys(holder)))].flatMap((key) => {
    const holder = holders.find((one) => Object.hasOwn(one, key)) as object;
    const descriptor = Object.getOwnPropertyDescriptor(holder, key) as PropertyDescriptor;
    if (key === 'constructor' || typeof descriptor.value !== 'function') return [];
    const isAsync =
      knownDefinition(holder)?.methods.has(key) ||
      declaredKind(descriptor.value, Reflect.getOwnMetadata('design:returntype', holder, key)) !== 'undecided';
    return {
      key,
      holder,
      descriptor,
      skipped: exemptionOf(prototype, holder, key) ?? (isAsync ? undefined : 'unknown'),
    };
  });
}

/** Wraps the methods that a class's `@Resilient` covers. One that it inherits gets a wrapper in this class alone. */
export function coverClass(prototype: object): void {
  if (!classResilient(prototype)) return;
  for (const { key, holder, descriptor, skipped } of membersOf(prototype)) {
    if (skipped || knownDefinition(holder)?.methods.has(key)) continue;
    definitionFor(prototype, key, descriptor, 'Resilient');
    Object.defineProperty(prototype, key, descriptor);
  }
}

/** Says what a class's `@Resilient` covers, and what it does not. */
export function logCover(prototype: object, instance: object | undefined): void {
  const properties = Object.entries(Object.getOwnPropertyDescriptors(instance ?? {}))
    .filter(([key, { value }]) => types.isAsyncFunction(value) && !(key in prototype))
    .map(([key]) => ({ key, skipped: 'property' as const }));
  const members = [...membersOf(prototype), ...properties];
  const namesOf = (reason: string | undefined): string[] =>
    members.filter(({ skipped }) => skipped === reason).map(({ key }) => String(key));
  const list = (names: string[]): string =>
    names.slice(0, MAX_NAMED).join(', ') + (names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '');
  const covered = namesOf(undefined);
  const skipped = Object.entries(REASONS)
    .filter(([reason]) => namesOf(reason).length > 0)
    .map(([reason, why]) => `${list(namesOf(reason))} (${why})`);
  const { name } = prototype.constructor;
  const text = `@Resilient on ${name} covers ${list(covered) || 'no method'}.${skipped.length > 0 ? ` It skips ${skipped.join('; ')}.` : ''}`;
  logger[covered.length > 0 ? 'log' : 'warn'](new LogLine(text, 'coverage', {}, { class: name, covered }));
}
