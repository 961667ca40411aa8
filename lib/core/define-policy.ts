import { from } from 'rxjs';
import * as z from 'zod/mini';
import { BreakwaterConfigError, callback, parseOptions } from '../support/options.js';
import { isShape, isThenable, type UserValue } from '../support/shapes.js';
import { rememberSpec } from './decorators/definitions.js';
import { type Partitioned, readNamed } from './decorators/naming.js';
import { type PolicyDecorator, protect } from './decorators/protect.js';
import type { OptionsSchema, PolicyDefinition, PolicySpec, PolicyStep } from './policy.js';
import type { PolicyExecution, PolicyStage } from './stage.js';

/** A policy's decorator. It takes a dependency's name, options, or both. */
export interface Policy<Options = object> {
  (options?: Options & Partitioned): PolicyDecorator;
  (dependency: string, options?: Options & Partitioned): PolicyDecorator;
  readonly policyName: string;
  /** For a decorator with arguments of another form. `read` gives its options at boot, when an error can name the method. */
  reading(read: (place: string, prototype: object) => object): PolicyDecorator;
}

const builtInNames = new Set<string>();

/** Gives the built-in policies their places, and keeps their names for them. */
export function enlist(policies: readonly PolicySpec[]): void {
  policies.forEach((policy, slot) => builtInNames.add(Object.assign(policy, { slot }).name));
}

const anObject = (what: string): z.ZodMiniType =>
  z.custom((value) => isShape(value) || typeof value === 'function', what);

const definitionSchema = z
  .strictObject(
    {
      name: z.string('a name').check(
        z.regex(/^[a-z]\w{0,63}$/i, 'a name of up to 64 letters and digits'),
        z.refine((name) => !builtInNames.has(name), 'a name that no built-in policy has'),
      ),
      order: z.number('a number'),
      decorator: z.optional(z.string('a name')),
      options: z.optional(anObject('a Standard Schema, or an object of rules')),
      state: z.optional(
        z.union([callback(), z.looseObject({ create: callback() })], 'a function, or an object with create'),
      ),
      telemetry: z.optional(anObject('an object')),
      observes: z.optional(z.boolean('true or false')),
      brings: z.optional(z.array(z.string('a name'), 'a list of names')),
      whenOff: z.optional(callback()),
      declares: z.optional(callback()),
      stage: z.optional(callback()),
      operator: z.optional(callback()),
    },
    {
      error: (issue) =>
        issue.code === 'unrecognized_keys'
          ? 'Use one of: name, order, decorator, options, state, telemetry, observes, brings, declares, stage, operator, whenOff'
          : 'an object with name, order, and operator or stage',
    },
  )
  .check(z.refine(({ stage, operator }) => !stage !== !operator, 'a definition with either an operator or a stage'));

const anyOptions = z.record(z.string(), z.unknown(), 'an object of options');

/** Makes a policy, and gives its decorator. The built-in policies are made with it too. */
export function definePolicy<Options extends object = object, State = undefined, Given = Partial<Options>>(
  definition: PolicyDefinition<Options, State, Given> & { options: object },
): Policy<Given>;
/** The same with no `options` to check them, so that any may be missing. */
export function definePolicy<Options extends object = object, State = undefined>(
  definition: PolicyDefinition<Partial<Options>, State, Partial<Options>>,
): Policy<Partial<Options>>;
export function definePolicy(definition: PolicyDefinition<UserValue, UserValue>): Policy {
  parseOptions(definitionSchema, definition, 'definePolicy');
  const spec = specFrom(definition);
  const decorator = (read: (place: string, prototype: object) => { options: object }): PolicyDecorator =>
    protect({ policy: spec, read });
  const named = (...args: unknown[]): PolicyDecorator =>
    decorator((place) => readNamed((given) => checkLayer(spec, spec.options.given, given, place), args, place));
  const reading: Policy['reading'] = (read) => decorator((...args) => ({ options: read(...args) }));
  return rememberSpec(Object.assign(named, { policyName: spec.name, reading }), spec);
}

function specFrom(definition: PolicyDefinition<UserValue, UserValue>): PolicySpec {
  const { name, order, decorator = name, options = {}, state, telemetry = {}, observes = false } = definition;
  const { brings = [], declares, whenOff, stage, operator } = definition;
  return {
    name,
    order,
    decorator,
    options: '~standard' in options ? { resolve: (given, place) => validate(options, given, place) } : options,
    state: typeof state === 'function' ? { create: () => state() } : state,
    sharesOptions: typeof state === 'object',
    telemetry,
    observes,
    slot: -1,
    brings,
    declares,
    whenOff,
    stage: stage ?? ((settings) => operatorStage(operator?.(settings) as PolicyStep<unknown>)),
  };
}

/** Checks one layer of a policy's options. */
export function checkLayer(
  policy: PolicySpec,
  schema: OptionsSchema<UserValue> | undefined,
  given: unknown,
  place: string,
): object {
  // The library's own schemas word their issues to fit its sentence.
  if (policy.slot >= 0) return parseOptions(schema as z.ZodMiniType<object>, given, place);
  const options = parseOptions(anyOptions, given, place);
  return schema ? (validate(schema, options, place) as object) : options;
}

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}

function validate(schema: OptionsSchema<unknown>, given: unknown, place: string): unknown {
  const result = schema['~standard'].validate(given) as { value?: unknown; issues?: readonly Issue[] };
  if (isThenable(result)) throw new BreakwaterConfigError(place, 'its schema is async. Make it synchronous.');
  if (!result.issues) return result.value;
  const describe = ({ message, path = [] }: Issue): string => {
    const name = path.map((part) => String(typeof part === 'object' ? part.key : part)).join('.');
    return name ? `"${name}": ${message}.` : `${message}.`;
  };
  throw new BreakwaterConfigError(place, result.issues.map(describe).join(' '));
}

/** An operator is a stage that replies with what it makes of a fork. */
function operatorStage(step: PolicyStep<unknown>): PolicyStage {
  return {
    run: (call) => call.reply(from(step(call.fork(), withBoundMethods(call)))),
    traits: { readsValues: true },
  };
}

/** Spreading a call copies these. */
const LISTED = { dependency: 0, method: 0, args: 0, state: 0, remainingMs: 0, isFailure: 0, refuse: 0 };

/** So that an operator can take the call apart in its parameters. */
function withBoundMethods(call: PolicyExecution<unknown>): PolicyExecution<unknown> {
  return new Proxy({ ...LISTED } as object, {
    get(_listed, name): unknown {
      const member: unknown = Reflect.get(call, name);
      return typeof member === 'function' && name !== 'state' && name !== 'kept' ? member.bind(call) : member;
    },
  }) as PolicyExecution<unknown>;
}
