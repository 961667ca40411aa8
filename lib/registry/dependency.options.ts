import * as z from 'zod/mini';
import { type RequestPatterns, requestPatternsSchema } from '../classify/request-patterns.js';
import { type DependencyRules, ruleFields } from '../classify/rules.js';
import { type PartitionBy, partitionBySchema } from '../core/decorators/naming.js';
import type { PolicySpec } from '../core/policy.js';
import { type DriversOptions, driversSchema, type GivenDrivers } from '../sources/drivers/drivers.options.js';
import { callback, flag, type Flag, optionsOf, orFlag, type Schema } from '../support/options.js';
import { type Mode, modeSchema } from './mode.js';
import { type GivenPartitions, type PartitionsOptions, partitionsSchema } from './partitions.options.js';
import { type ByPolicy, listingOf, overlay, POLICIES, schemasFor } from './policies.js';
import type { AllPolicies } from './policy-types.js';

/** The numbers for a dependency's policies, or `false` to switch one off. A method gets only those that it is decorated with. */
export interface DependencyOptions extends AllPolicies<'configured'>, DependencyRules {
  /** The same for policies of your own, by their names. */
  custom?: Record<string, object | Flag | undefined>;
  /** `'observe'` only reports what the policies would do, and `'off'` is the kill switch. Default `'enforce'`. */
  mode?: Mode | (string & {});
  /** Health is `'down'`, and not `'degraded'`, while this circuit is open. Default false. */
  critical?: Flag;
  /** Gives each key its own breaker, bulkhead, budget and rate limit, for every method of the dependency. Default: off. */
  partitionBy?: PartitionBy;
  /** Limits on the state kept for those keys. */
  partitions?: PartitionsOptions;
}

/** Precedence, lowest first: built-in, `defaults`, the decorator, `forFeature`, `dependencies[name]`. */
export interface PolicyOptions {
  /** Whether the running code is inside a database transaction. Those of `@nestjs-cls/transactional` are found without it. */
  inTransaction?: () => boolean;
  /** `false` leaves database, broker and HTTP/2 clients unpatched, so that their writes are not seen. Default true. */
  drivers?: DriversOptions | Flag;
  /** Requests that are no write and no failure of any call or `@Idempotent` handler, such as a token's. Default: none. */
  ignoreRequests?: RequestPatterns;
  /** For every dependency. */
  defaults?: DependencyOptions;
  /** By dependency name. These overrule the decorators, so that operators have the last word. */
  dependencies?: Record<string, DependencyOptions | undefined>;
}

export interface GivenDependency {
  policies?: ByPolicy;
  /** By the name of a policy, whether it is on. */
  switches?: Readonly<Record<string, boolean>>;
  mode?: Mode;
  rules?: DependencyRules;
  critical?: boolean;
  partitionBy?: PartitionBy;
  partitions?: GivenPartitions;
}

export interface GivenPolicies {
  inTransaction?: () => boolean;
  drivers?: GivenDrivers;
  ignoreRequests?: RequestPatterns;
  defaults?: GivenDependency;
  dependencies?: Record<string, GivenDependency | undefined>;
}

function configuredSchema(policy: PolicySpec): Schema<object | boolean> {
  const schema = (policy.options.configured ?? policy.options.given) as Schema<object>;
  return listingOf(policy)?.isUniversal ? schema : orFlag(schema);
}

/** Each policy checks its own options, once a method that has it is known. */
const customSchema = z
  .record(
    z.string(),
    z.optional(
      z.union([z.literal(''), orFlag(z.record(z.string(), z.unknown()))], 'an object of options, or true or false'),
    ),
    'an object keyed by the names of your own policies',
  )
  .check(
    z.refine(
      (custom) => !POLICIES.some(({ name }) => Object.hasOwn(custom, name)),
      'keyed by policies of your own. A built-in one goes beside it',
    ),
  );

export const dependencySchema: Schema<GivenDependency> = z.pipe(
  optionsOf({
    ...schemasFor(configuredSchema),
    custom: customSchema,
    ...ruleFields,
    mode: modeSchema,
    critical: flag,
    partitionBy: partitionBySchema,
    partitions: partitionsSchema,
  }),
  z.transform(({ mode, critical, partitionBy, partitions, custom, ...rest }) => {
    const rules = Object.entries(rest).filter(([name]) => name in ruleFields);
    const policies = [
      ...Object.entries<unknown>(rest).filter(([name]) => !(name in ruleFields)),
      ...Object.entries(custom ?? {}).filter(([, given]) => given !== undefined && given !== ''),
    ];
    return {
      mode,
      critical,
      partitionBy,
      partitions,
      rules: Object.fromEntries(rules),
      policies: Object.fromEntries(policies.filter(([, given]) => typeof given !== 'boolean')) as ByPolicy,
      // Numbers switch nothing on, or one dependency's tuning would defeat a kill switch in the defaults.
      switches: Object.fromEntries(policies.filter(([, given]) => typeof given === 'boolean')) as Record<
        string,
        boolean
      >,
    };
  }),
);

export const policyFields: { [Name in keyof GivenPolicies]-?: Schema<NonNullable<GivenPolicies[Name]>> } = {
  defaults: dependencySchema,
  dependencies: z.record(z.string(), z.optional(dependencySchema), 'an object keyed by dependency name'),
  inTransaction: callback<() => boolean>(),
  drivers: driversSchema,
  ignoreRequests: requestPatternsSchema,
};

/** Lays `upper` over `lower`, option by option. */
export function overlayDependency(lower: GivenDependency, upper: GivenDependency, place: string): GivenDependency {
  const names = new Set([
    ...POLICIES.map(({ name }) => name),
    ...Object.keys({ ...lower.policies, ...upper.policies }),
  ]);
  const policies = [...names].map((name) => [
    name,
    overlay(
      POLICIES.find((policy) => policy.name === name),
      [lower.policies?.[name], upper.policies?.[name]],
      place,
    ),
  ]);
  return {
    policies: Object.fromEntries(policies) as ByPolicy,
    switches: { ...lower.switches, ...upper.switches },
    mode: upper.mode ?? lower.mode,
    rules: { ...lower.rules, ...upper.rules },
    critical: upper.critical ?? lower.critical,
    partitionBy: upper.partitionBy ?? lower.partitionBy,
    partitions: { ...lower.partitions, ...upper.partitions },
  };
}
