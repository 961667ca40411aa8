import { type DependencyRules, ruleFields } from '../classify/rules.js';
import { classDependency, classResilient, type MethodDefinition } from '../core/decorators/definitions.js';
import { nameSchema, type Partitioned, partitionBySchema, readNamed } from '../core/decorators/naming.js';
import type { PolicySpec } from '../core/policy.js';
import type { MethodPolicies } from '../registry/dependency-settings.js';
import { resilientSchema } from '../registry/execute.options.js';
import type { ByPolicy } from '../registry/policies.js';
import { BreakwaterConfigError, optionsOf, parseOptions } from '../support/options.js';
import { isShape } from '../support/shapes.js';
import { exemptionOf } from './cover-class.js';

export interface Declaration extends MethodPolicies {
  /** `undefined` for a dependency that is private to the method, or with `isOfClass`, to its class. */
  readonly dependency: string | undefined;
  readonly isOfClass: boolean;
}

/** What one `@Resilient` says. A policy that it turns off is there, and `undefined`. */
interface Bundle extends Partitioned {
  readonly dependency?: string;
  readonly policies: ByPolicy;
  readonly custom: readonly PolicySpec[];
}

const BUNDLED = { deadline: {}, retry: {}, breaker: {}, bulkhead: {} };
const NO_BUNDLE: Bundle = { policies: {}, custom: [] };

const classSchema = optionsOf({ partitionBy: partitionBySchema, ...ruleFields });

/** Checks a method's decorators and its class's, and merges them into one declaration. For each policy the nearest wins. */
export function readDecorators(definition: MethodDefinition, prototype: object, label: string): Declaration {
  const { uses, resilient, holder, key } = definition;
  const parts = uses.map(({ policy, read }) => ({
    policy: policy.name,
    ...read(`${label} @${policy.decorator}`, prototype),
  }));
  const repeated = uses.find(({ policy }, index) => parts.findIndex((part) => part.policy === policy.name) !== index);
  if (repeated) throw new BreakwaterConfigError(label, `has @${repeated.policy.decorator} twice. Keep one.`);

  const own = readBundle(resilient, label, prototype);
  const names = new Set([own, ...parts].flatMap((part) => part.dependency ?? []));
  if (names.size > 1) {
    throw new BreakwaterConfigError(
      label,
      `names the dependencies "${[...names].join('" and "')}", but a method has one. Use one name, or split the method.`,
    );
  }
  const partitionings = new Set([own, ...parts].flatMap((part) => part.partitionBy ?? []));
  if (partitionings.size > 1) {
    throw new BreakwaterConfigError(
      label,
      'has two "partitionBy" functions, but a call has one key. Keep one: it serves all of the method’s policies.',
    );
  }

  const { dependency: classDependencyName, bundle, ...ofClass } = readClass(prototype);
  const shared = bundle === NO_BUNDLE || exemptionOf(prototype, holder, key) ? NO_BUNDLE : bundle;
  const [dependency = classDependencyName] = names;
  const { partitionBy: inherited, ...rules } = dependency === classDependencyName ? ofClass : {};
  const [partitionBy = inherited] = partitionings;
  const policies = {
    ...((resilient ?? shared !== NO_BUNDLE) && BUNDLED),
    ...shared.policies,
    ...own.policies,
    ...Object.fromEntries(parts.map((part) => [part.policy, part.options])),
  };
  const custom = [...shared.custom, ...own.custom, ...uses.map(({ policy }) => policy).filter(({ slot }) => slot < 0)];
  return { dependency, isOfClass: bundle !== NO_BUNDLE, partitionBy, rules, policies, custom: [...new Set(custom)] };
}

function readBundle(args: readonly unknown[] | undefined, owner: string, prototype: object): Bundle {
  if (!args) return NO_BUNDLE;
  const place = `${owner} @Resilient`;
  const { options: given = {}, ...naming } = readNamed((options) => options, args, place);
  const { custom = [], ...policies } = parseOptions(resilientSchema, given, place);
  // The schema leaves out what is `false`.
  const off = Object.keys(given as object).filter((name) => isShape(given) && /^false$/i.test(String(given[name])));
  if (off.includes('deadline'))
    throw new BreakwaterConfigError(
      place,
      'it needs a deadline. To have none, use @Retry, @CircuitBreaker and @Bulkhead.',
    );
  return {
    ...naming,
    policies: {
      ...Object.fromEntries(off.map((name) => [name, undefined])),
      ...policies,
      ...Object.fromEntries(custom.map((use) => [use.policy.name, use.read(place, prototype).options])),
    },
    custom: custom.map(({ policy }) => policy),
  };
}

function readClass(prototype: object): Partitioned & DependencyRules & { dependency?: string; bundle: Bundle } {
  const { name } = prototype.constructor;
  const bundle = readBundle(classResilient(prototype), name, prototype);
  const given = classDependency(prototype);
  const place = `${name} @Dependency`;
  return {
    bundle,
    dependency: given ? parseOptions(nameSchema, given[0] ?? null, place) : undefined,
    partitionBy: bundle.partitionBy,
    ...parseOptions(classSchema, given?.[1], place),
  };
}
