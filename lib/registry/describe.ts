import * as z from 'zod/mini';
import type { PolicySpec } from '../core/policy.js';
import { availableTo, isOn, policiesOf, resolve } from './dependency-settings.js';
import type { DependencyState } from './dependency.js';
import type { GivenDependency } from './dependency.options.js';
import type { Mode } from './mode.js';

/** Where an option's value comes from, lowest precedence first. `decorator` stands for the options of an `execute` too. */
export type OptionSource =
  'built-in' | 'defaults' | 'another method' | 'decorator' | 'forFeature' | 'dependencies' | 'configure';

/** An option as it takes effect. A function is shown as `'[function]'`, and text in a policy of your own as `'[hidden]'`. */
export interface OptionDescription {
  readonly value: unknown;
  readonly from: OptionSource;
}

/** A protected method, or an operation of `execute` that has been called. */
export interface MethodDescription {
  /** `Class.method`, or the `operation`. */
  readonly method: string;
  readonly dependency: string;
  readonly mode: Mode;
  /** By policy, and then by option. One that is switched off is left out. */
  readonly policies: Readonly<Record<string, Readonly<Record<string, OptionDescription>>>>;
}

export function describeMethods(dependency: DependencyState): MethodDescription[] {
  const { name, mode, layers, methods, operations } = dependency;
  return [...methods, ...operations.values()].map((method) => {
    const asked = policiesOf(method);
    const policies = availableTo(method)
      .filter((policy) => asked[policy.name] && isOn(policy, layers))
      .map((policy) => [policy.name, describeOptions(policy, asked[policy.name] ?? {}, method.place, dependency)]);
    return { method: method.label, dependency: name, mode, policies: Object.fromEntries(policies) };
  });
}

function describeOptions(
  policy: PolicySpec,
  own: object,
  place: string,
  { layers, configuration }: DependencyState,
): Record<string, OptionDescription> {
  const { name } = policy;
  const of = (given: GivenDependency | undefined): object | undefined => given?.policies?.[name];
  const sources: [OptionSource, object | undefined][] = [
    ['configure', of(configuration.changes)],
    ['dependencies', of(configuration.root)],
    ['forFeature', of(configuration.features)],
    ['decorator', own],
    ['another method', layers.declared[name]],
    ['defaults', of(layers.defaults)],
  ];
  const options = Object.entries(resolve(policy, layers, own, place))
    .filter(([option, value]) => value !== undefined && isOption(policy, option))
    .map(([option, value]) => {
      const [from = 'built-in'] = sources.find(([, layer]) => layer && Object.hasOwn(layer, option)) ?? [];
      return [option, { value: shown(value, policy), from }];
    });
  return Object.fromEntries(options);
}

/** A built-in policy's settings also hold what it has worked out from its options. */
function isOption({ options: { given } }: PolicySpec, option: string): boolean {
  if (!(given instanceof z.ZodMiniType)) return true;
  return !given.safeParse({ [option]: undefined }).error?.issues.some(({ code }) => code === 'unrecognized_keys');
}

function shown(value: unknown, { slot }: PolicySpec): unknown {
  if (typeof value === 'function') return '[function]';
  if (typeof value === 'number' || typeof value === 'boolean') return value;
  return slot < 0 ? '[hidden]' : Array.isArray(value) ? [...value] : String(value);
}
