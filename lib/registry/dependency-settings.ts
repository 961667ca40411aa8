import type { DependencyRules } from '../classify/rules.js';
import type { Chain } from '../core/call-run.js';
import { chainOf, type PlannedStage } from '../core/chain.js';
import type { PartitionBy, Partitioned } from '../core/decorators/naming.js';
import { checkLayer } from '../core/define-policy.js';
import type { Traits } from '../core/method.js';
import type { MethodDeclaration, PolicySpec } from '../core/policy.js';
import type { PolicyStage } from '../core/stage.js';
import { BreakwaterConfigError } from '../support/options.js';
import type { GivenDependency } from './dependency.options.js';
import type { Mode } from './mode.js';
import { type PartitionsSettings, resolvePartitions } from './partitions.options.js';
import { type ByPolicy, listingOf, overlay, POLICIES } from './policies.js';
import { type ShadowPlan, shadowStage } from './shadow.js';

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
  readonly custom?: readonly PolicySpec[];
  readonly isStream?: boolean;
  /** Those of its class's `@Dependency`. */
  readonly rules?: DependencyRules;
}

export interface MethodSpec extends MethodPolicies {
  /** `Class.method`, or an operation's name. */
  readonly label: string;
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
  readonly traits: Traits;
  readonly partitionBy: PartitionBy | undefined;
  readonly rules: DependencyRules;
}

export function resolveShared(layers: Layers, place: string): SharedSettings {
  const { defaults, overrides } = layers;
  const stateful = POLICIES.filter(({ state }) => state);
  const switches = { ...defaults.switches, ...overrides.switches };
  return {
    policies: Object.fromEntries(stateful.map((policy) => [policy.name, resolve(policy, layers, {}, place)])),
    partitions: resolvePartitions([defaults.partitions, overrides.partitions]),
    mode: modeOf(layers),
    off: [...new Set([...POLICIES.map(({ name }) => name), ...Object.keys(switches)])].filter(
      (name) => switches[name] === false,
    ),
    critical: overrides.critical ?? defaults.critical ?? false,
  };
}

export function planMethod(
  layers: Layers,
  method: MethodPolicies,
  place: string,
  running: ShadowPlan['running'],
): MethodPlan {
  const mode = modeOf(layers);
  const policies = availableTo(method);
  const declared = { ...declarationOf(policies, method), isStream: method.isStream };
  const asked = policiesOf(method);
  const stageOf = (
    policy: PolicySpec,
    own: object,
    make: (options: object) => PolicyStage | undefined,
  ): PlannedStage[] => {
    const options = resolve(policy, layers, own, place);
    const stage = atPlace(policy, place, () => make(options));
    return stage ? [{ stage, policy }] : [];
  };
  const whenOff = (policy: PolicySpec): PlannedStage[] => {
    const [own, stage] = [asked[policy.name], listingOf(policy)?.otherwise];
    if (own && policy.whenOff) return stageOf(policy, own, policy.whenOff);
    return stage ? [{ stage, policy }] : [];
  };
  // In every mode, so that a mistake fails the boot, and not the switch to `enforce`.
  const enforced = policies.flatMap((policy): PlannedStage[] => {
    const { isUniversal, unasked } = listingOf(policy) ?? {};
    const own = isUniversal ? {} : asked[policy.name];
    if (!isOn(policy, layers)) return whenOff(policy);
    if (own) return stageOf(policy, own, (options) => policy.stage(options, declared));
    return unasked ? [{ stage: unasked, policy }] : whenOff(policy);
  });
  const stages = mode === 'enforce' ? enforced : policies.flatMap(whenOff);
  if (mode === 'observe') {
    const observed = enforced.filter(({ policy }) => policy?.observes);
    stages.push({ stage: shadowStage({ stages: observed, traits: traitsOf(observed, declared), running }) });
  }
  return {
    layers,
    mode,
    chain: chainOf(stages),
    // A deadline that is not yet enforced counts, so that the coverage can be read before it is.
    traits: { ...traitsOf(stages, declared), limitsTime: timeLimitOf(enforced) },
    rules: { ...layers.defaults.rules, ...method.rules, ...layers.overrides.rules },
    partitionBy: layers.overrides.partitionBy ?? method.partitionBy ?? layers.defaults.partitionBy,
  };
}

/** The built-in policies and the method's own, outermost first. */
export function availableTo({ custom = [] }: MethodPolicies): PolicySpec[] {
  return [...POLICIES, ...custom].sort((one, other) => one.order - other.order);
}

/** Those that a method asked for, and those that they bring along. */
export function policiesOf({ policies, custom = [] }: MethodPolicies): ByPolicy {
  const brought = [...POLICIES, ...custom].flatMap(({ name, brings }) => (policies[name] ? brings : []));
  return { ...policies, ...Object.fromEntries(brought.map((name) => [name, policies[name] ?? {}])) };
}

/** What any one of them says holds. */
function together<Facts extends object>(all: (Facts | undefined)[]): Facts {
  return Object.fromEntries(all.flatMap((facts) => Object.entries(facts ?? {})).filter(([, is]) => is)) as Facts;
}

function declarationOf(policies: readonly PolicySpec[], method: MethodPolicies): MethodDeclaration {
  return together(policies.map(({ name, declares }) => method.policies[name] && declares?.(method.policies[name])));
}

function traitsOf(stages: readonly PlannedStage[], declared: MethodDeclaration): Traits {
  const { idempotent, transaction, idempotencyKey } = declared;
  const { repeats, readsValues, countsFailures, choosesTargets } = together(stages.map(({ stage }) => stage.traits));
  const keyOf = typeof idempotencyKey === 'function' ? idempotencyKey : undefined;
  return {
    repeats,
    readsValues,
    countsFailures,
    choosesTargets,
    idempotent,
    transaction,
    keyed: Boolean(idempotencyKey),
    keyOf,
  };
}

function timeLimitOf(stages: readonly PlannedStage[]): Traits['limitsTime'] {
  const limits = stages.map(({ stage }) => stage.traits?.limitsTime);
  return limits.includes('always') ? 'always' : limits.find(Boolean);
}

function modeOf({ defaults, overrides }: Layers): Mode {
  return overrides.mode ?? defaults.mode ?? 'enforce';
}

export function isOn({ name }: PolicySpec, { defaults, overrides }: Layers): boolean {
  return (overrides.switches?.[name] ?? defaults.switches?.[name]) !== false;
}

/** A policy's options from all their layers, with `own` as the method's. */
export function resolve(policy: PolicySpec, layers: Layers, own: object, given: string): object {
  const { name, options, slot } = policy;
  const place = placeOf(policy, given);
  // A user's policy is not known when the configuration is read.
  const configured = ({ policies }: GivenDependency): object | undefined => {
    const layer = policies && Object.hasOwn(policies, name) ? policies[name] : undefined;
    return layer && slot < 0 ? checkLayer(policy, options.configured ?? options.given, layer, place) : layer;
  };
  const all = [configured(layers.defaults), layers.declared[name], own, configured(layers.overrides)];
  return atPlace(policy, given, () => {
    const merged = overlay(policy, all, place);
    return (options.resolve?.(merged, place) as object | undefined) ?? merged;
  });
}

/** The built-in policies name themselves in their messages. */
function placeOf({ slot, decorator }: PolicySpec, place: string): string {
  return slot < 0 ? `${place} @${decorator}` : place;
}

/** Makes an error from a policy's own code name the method. */
function atPlace<Result>(policy: PolicySpec, place: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof BreakwaterConfigError) throw error;
    throw new BreakwaterConfigError(placeOf(policy, place), error instanceof Error ? error.message : String(error));
  }
}
