import { BreakwaterConfigError } from '../../support/options.js';
import { processWide } from '../../support/process-wide.js';
import type { PolicySpec } from '../policy.js';
import type { DeclaredKind } from '../results/declared-kind.js';
import type { PartitionBy } from './naming.js';

export type AnyMethod = (this: unknown, ...args: unknown[]) => unknown;

/** What one decorator's arguments say, once they have been checked. */
export interface DecoratorArguments {
  readonly dependency?: string;
  readonly partitionBy?: PartitionBy;
  readonly options: object;
}

/** One decorator as the user wrote it. */
export interface PolicyUse {
  readonly policy: PolicySpec;
  /** Checks the arguments. That waits for the boot, when an error can name the class. */
  read(place: string, prototype: object): DecoratorArguments;
}

export interface MethodDefinition {
  readonly key: string | symbol;
  /** The prototype that has it. */
  readonly holder: object;
  /** `@Idempotent` puts its watcher here, beneath the policies. */
  original: AnyMethod;
  readonly kind: DeclaredKind;
  readonly uses: PolicyUse[];
  /** The arguments of its `@Resilient`. */
  resilient?: readonly unknown[];
  /** A wrapper further out has taken its policies. */
  isSuperseded: boolean;
}

export interface ClassDefinition {
  /** The arguments of `@Dependency`. */
  dependency?: readonly [name: unknown, options: unknown];
  /** The arguments of `@Resilient`. */
  resilient?: readonly unknown[];
  readonly unprotected: Set<string | symbol>;
  readonly methods: Map<string | symbol, MethodDefinition>;
}

const byPrototype = processWide('definitions', () => new WeakMap<object, ClassDefinition>());

const specs = processWide('policies', () => new WeakMap<object, PolicySpec>());

export function rememberSpec<Policy extends object>(policy: Policy, spec: PolicySpec): Policy {
  specs.set(policy, spec);
  return policy;
}

/** What stands behind the result of `definePolicy`. */
export function specOf(policy: object): PolicySpec {
  const spec = specs.get(policy);
  if (spec) return spec;
  throw new TypeError('That is not a policy. Give what definePolicy returned.');
}

export function ownDefinition(prototype: object): ClassDefinition {
  let definition = byPrototype.get(prototype);
  if (!definition) byPrototype.set(prototype, (definition = { methods: new Map(), unprotected: new Set() }));
  return definition;
}

export function knownDefinition(prototype: object): ClassDefinition | undefined {
  return byPrototype.get(prototype);
}

export function ancestry(prototype: object | null): object[] {
  return prototype ? [prototype, ...ancestry(Object.getPrototypeOf(prototype) as object | null)] : [];
}

/** The `@Dependency` of a class or of its nearest ancestor that has one. A `@Resilient` that has a name counts as one. */
export function classDependency(prototype: object): ClassDefinition['dependency'] {
  const own = ({ dependency, resilient: [name] = [] }: ClassDefinition): ClassDefinition['dependency'] => {
    if (typeof name !== 'string') return dependency;
    if (!dependency || dependency[0] === name) return [name, dependency?.[1]];
    throw new BreakwaterConfigError(prototype.constructor.name, '@Dependency and @Resilient give two names. Keep one.');
  };
  return definitionsOf(prototype).map(own).find(Boolean);
}

/** The same for the arguments of `@Resilient`. */
export function classResilient(prototype: object): ClassDefinition['resilient'] {
  return definitionsOf(prototype).find(({ resilient }) => resilient)?.resilient;
}

function definitionsOf(prototype: object): ClassDefinition[] {
  return ancestry(prototype).flatMap((ancestor) => byPrototype.get(ancestor) ?? []);
}

/** A class's decorated methods, with those it inherits and does not override. */
export function methodsOf(prototype: object | null): MethodDefinition[] {
  const ancestors = ancestry(prototype);
  return ancestors.flatMap((ancestor, depth) =>
    [...(byPrototype.get(ancestor)?.methods.values() ?? [])].filter(
      ({ key }) => !ancestors.slice(0, depth).some((heir) => Object.hasOwn(heir, key)),
    ),
  );
}
