import * as z from 'zod/mini';
import type { PolicyUse } from '../core/decorators/definitions.js';
import { type PolicyDecorator, useOf } from '../core/decorators/protect.js';
import type { PolicySpec } from '../core/policy.js';
import { type Partitioned, partitionBySchema } from '../core/decorators/naming.js';
import { optionsOf, type Schema, switchable } from '../support/options.js';
import { schemasFor } from './policies.js';
import type { AllPolicies } from './policy-types.js';

/** The policies of one `execute`. Only those named apply; `true` takes the configured numbers. */
export interface ExecuteOptions extends Partitioned, AllPolicies<'execute'> {
  /** Stands for a method's name in events and idempotency keys, to keep a charge apart from a refund. Default `'execute'`. */
  operation?: string;
  /** Decorators that `definePolicy` made, such as `[CoolOff()]`. */
  custom?: readonly PolicyDecorator[];
}

const CUSTOM = 'a list of decorators from definePolicy';

/** A policy that needs no options takes a flag in their place. */
function schemaOf({ options }: PolicySpec): Schema<object | undefined> | undefined {
  const schema = options.given as Schema<object> | undefined;
  return schema?.safeParse({}).success ? switchable(schema) : schema;
}

/** Any further member holds the options of a policy. */
type Policies = Partitioned & { custom?: PolicyUse[] };

const policyFields = {
  ...schemasFor(schemaOf),
  partitionBy: partitionBySchema,
  custom: z.array(
    z.pipe(
      z.custom((decorator) => useOf(decorator)?.policy.slot === -1, CUSTOM),
      z.transform((decorator) => useOf(decorator) as PolicyUse),
    ),
    CUSTOM,
  ),
};

export const executeSchema: Schema<Policies & { operation?: string }> = optionsOf({
  operation: z.string('a name').check(z.minLength(1, 'a name'), z.maxLength(200, 'a name of at most 200 characters')),
  ...policyFields,
});

export const resilientSchema: Schema<Policies> = optionsOf(policyFields, {
  operation: 'Remove it, since a method has a name',
});
