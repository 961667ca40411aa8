import type { Observable } from 'rxjs';
import { disguise } from '../../support/disguise.js';
import { logger } from '../../support/logger.js';
import { BreakwaterConfigError } from '../../support/options.js';
import { processWide } from '../../support/process-wide.js';
import type { UserValue } from '../../support/shapes.js';
import { declaredKind, RESULT_KINDS } from '../results/declared-kind.js';
import { type AnyMethod, type MethodDefinition, ownDefinition, type PolicyUse } from './definitions.js';
import { findOwner, InjectFromModule, knownOwner, OWNER, OWNER_TOKEN, unitTests } from './ownership.js';

/** A method that returns a Promise, an Observable or an async generator. */
export type AsyncMethod = (...args: UserValue[]) => PromiseLike<unknown> | Observable<unknown> | AsyncIterable<unknown>;

/** Decorates a method that returns a Promise, an Observable or an async generator. A synchronous method is a compile error. */
export type PolicyDecorator = <Method>(
  target: object,
  key: string | symbol,
  // Optional, so that `applyDecorators` accepts it.
  descriptor?: TypedPropertyDescriptor<Method>,
) => Method extends AsyncMethod ? void : MustReturnPromiseOrObservable;

/** What the compiler names when a synchronous method is decorated. */
export interface MustReturnPromiseOrObservable {
  'This method must return a Promise or an Observable': true;
}

const wrappers = processWide('wrappers', () => new WeakSet<object>());

const uses = processWide('uses', () => new WeakMap<object, PolicyUse>());

/** Whether a method is the wrapper that runs its policies. */
export function isPolicyWrapper(method: object): boolean {
  return wrappers.has(method);
}

/** Records one decorator. */
export function protect(use: PolicyUse): PolicyDecorator {
  const decorate = (target: object, key: string | symbol, descriptor?: PropertyDescriptor): void =>
    void definitionFor(target, key, descriptor, use.policy.decorator).uses.unshift(use);
  uses.set(decorate, use);
  return decorate as PolicyDecorator;
}

/** Wraps a method, unless another of our decorators has just done so. */
export function definitionFor(
  target: object,
  key: string | symbol,
  descriptor: PropertyDescriptor | undefined,
  decorator: string,
): MethodDefinition {
  if (typeof target === 'function' || typeof descriptor?.value !== 'function') {
    const owner = typeof target === 'function' ? target : target.constructor;
    throw new BreakwaterConfigError(
      key === undefined ? owner.name : `${owner.name}.${String(key)}`,
      `@${decorator} works on instance methods only. Move it to one, or use registry.execute.`,
    );
  }
  const below = ownDefinition(target).methods.get(key);
  return below && wrappers.has(descriptor.value) ? below : wrap(target, key, descriptor, below);
}

/** What a decorator stands for, if it is a policy's. */
export function useOf(decorator: unknown): PolicyUse | undefined {
  return uses.get(decorator as object);
}

/** With someone else's wrapper between two of our decorators, such as a transaction, all the policies go outside it. */
function wrap(
  prototype: object,
  key: string | symbol,
  descriptor: PropertyDescriptor,
  below: MethodDefinition | undefined,
): MethodDefinition {
  const { methods } = ownDefinition(prototype);
  const original = descriptor.value as AnyMethod;
  const ownKind = declaredKind(original, Reflect.getMetadata('design:returntype', prototype, key));
  const kind = below && ownKind === 'undecided' ? below.kind : ownKind;
  const definition: MethodDefinition = {
    uses: [],
    ...below,
    key,
    holder: prototype,
    original,
    kind,
    isSuperseded: false,
  };
  if (below) below.isSuperseded = true;

  let hasWarned = false;

  function wrapper(this: object | undefined, ...args: unknown[]): unknown {
    if (definition.isSuperseded) return definition.original.apply(this, args);
    const owner = this && (knownOwner(this) ?? findOwner(this));
    if (!owner && unitTests.standIn) return unitTests.standIn(definition, prototype, this, args);
    // Only its class asked for policies, and a constructor may well call it.
    if (!owner && definition.uses.length === 0 && !definition.resilient) {
      if (!hasWarned)
        logger.warn(
          `${prototype.constructor.name}.${String(key)} ran unprotected, since no application owned its instance yet. Call it after the constructor, or pass the instance to registry.attach.`,
        );
      hasWarned = true;
      return definition.original.apply(this, args);
    }
    try {
      if (!this || !owner) throw unowned(`${prototype.constructor.name}.${String(key)}`);
      return owner.call(definition, this, args);
    } catch (error) {
      return RESULT_KINDS[kind].fail(error);
    }
  }

  descriptor.value = disguise(wrapper as AnyMethod, original);
  wrappers.add(wrapper);
  if (methods.size === 0) InjectFromModule(OWNER_TOKEN)(prototype, OWNER);
  methods.set(key, definition);
  return definition;
}

function unowned(label: string): Error {
  return new BreakwaterConfigError(
    label,
    'no application owns this instance, so its policies cannot run. Let Nest create it and call it after its constructor, ' +
      'or pass it to registry.attach(instance). In unit tests, add nestjs-breakwater/testing/setup to setupFiles to run ' +
      'plain bodies, or use withPolicies(instance) from nestjs-breakwater/testing to run the policies.',
  );
}
