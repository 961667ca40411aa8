import type { DependencyRules } from '../classify/rules.js';
import { Chain } from '../core/chain.js';
import type { PartitionBy, Partitioned } from '../core/decorators/naming.js';
import type { Policy, Stage } from '../core/policy.js';
import type { GivenDependency } from './dependency.options.js';
import type { Mode } from './mode.js';
import { type PartitionsSettings, resolvePartitions } from './partitions.options.js';
import { byOrder, type ByPolicy, overlay, POLICIES, STATEFUL_POLICIES } from './policies.js';
import { shadowStage } from './shadow.js';

/** A dependency's options, lowest precedence first. A method's own come just below `overrides`. */
export interface Layers {
  readonly defaults: GivenDependency;
  /** What its methods have said about the state that they share. */
  readonly declared: ByPolicy;
  readonly overrides: GivenDependency;
}

/** The policies that one method asked for, with its own options for each. */
export interface MethodPolicies extends Partitioned {
  readonly policies: ByPolicy;
  /** The user's own, from `definePolicy`. */
  readonly custom?: readonly Policy[];
  /** Those of its class's `@Dependency`. */
  readonly rules?: DependencyRules;
}

export interface MethodSpec extends MethodPolicies {
  /** Where it was written, for errors. */
  readonly place: string;
  /** A decorated method, and not one `execute`. */
  readonly lasting: boolean;
}

export interface SharedSettings {
  readonly policies: ByPolicy;
  readonly mode: Mode;
  /** The policies that are switched off one by one. */
  readonly off: readonly string[];
  readonly critical: boolean;
  readonly partitions: PartitionsSettings;
}

export interface MethodPlan {
  /** What it was made from. */
  readonly layers: Layers;
  readonly mode: Mode;
  readonly chain: Chain;
  readonly partitionBy: PartitionBy | undefined;
  readonly rules: DependencyRules;
}

export function resolveShared(layers: Layers, place: string): SharedSettings {
  const { defaults, overrides } = layers;
  return {
    policies: Object.fromEntries(STATEFUL_POLICIES.map((policy) => [policy.name, resolve(policy, layers, {}, place)])),
    partitions: resolvePartitions([defaults.partitions, overrides.partitions]),
    mode: modeOf(layers),
    off: POLICIES.filter((policy) => !isOn(policy, layers)).map(({ name }) => name),
    critical: overrides.critical ?? defaults.critical ?? false,
  };
}

export function planMethod(layers: Layers, method: MethodPolicies, place: string): MethodPlan {
  const mode = modeOf(layers);
  const whenOff = (policy: Policy): Stage | undefined => policy.stageWhenOff?.(method.policies[policy.name]);
  const whenOn = (policy: Policy): Stage | undefined => {
    const own = method.policies[policy.name];
    if (!isOn(policy, layers)) return whenOff(policy);
    return own ? policy.stage?.(resolve(policy, layers, own, place)) : policy.defaultStage;
  };
  const stagesOf = (policies: readonly Policy[], stageOf: typeof whenOn): Stage[] =>
    policies.flatMap((policy) => stageOf(policy) ?? []);
  // In every mode, so that a mistake fails the boot, and not the switch to `enforce`.
  const enforced = new Chain(
    stagesOf(method.custom?.length ? [...POLICIES, ...method.custom].sort(byOrder) : POLICIES, whenOn),
    place,
  );
  // A user's own operator may act on the result, so no shadow runs it.
  const shadow = mode === 'observe' ? [shadowStage(new Chain(stagesOf(POLICIES, whenOn), place))] : [];
  return {
    layers,
    mode,
    chain: mode === 'enforce' ? enforced : new Chain([...stagesOf(POLICIES, whenOff), ...shadow], place),
    rules: { ...layers.defaults.rules, ...method.rules, ...layers.overrides.rules },
    partitionBy: layers.overrides.partitionBy ?? method.partitionBy ?? layers.defaults.partitionBy,
  };
}

function modeOf({ defaults, overrides }: Layers): Mode {
  return overrides.mode ?? defaults.mode ?? 'enforce';
}

function isOn({ name }: Policy, { defaults, overrides }: Layers): boolean {
  return overrides.switches?.[name] ?? defaults.switches?.[name] ?? true;
}

function resolve(policy: Policy, { defaults, declared, overrides }: Layers, own: object, place: string): object {
  const { name } = policy;
  const layers = [defaults.policies?.[name], declared[name], own, overrides.policies?.[name]];
  return policy.options.resolve(overlay(policy, layers, place), place) as object;
}
