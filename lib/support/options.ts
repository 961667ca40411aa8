import { inspect, types } from 'node:util';
import parseDuration, { type StringValue } from 'ms';
import * as z from 'zod/mini';
import { MAX_DELAY_MS } from './clock.js';
import { isShape } from './shapes.js';

/** A number, or a numeric string as read from the environment. A time may have a unit, as in `'2s'` or `'250ms'`. */
export type Numeric = number | string;

/** A boolean, or `'true'` or `'false'` as read from the environment. */
export type Flag = boolean | 'true' | 'false' | (string & {});

export type Schema<Output> = z.ZodMiniType<Output>;

/** A mistake in how the library is set up. The message gives the place and the remedy. */
export class BreakwaterConfigError extends Error {
  constructor(place: string, problem: string) {
    super(`${place}: ${problem}`);
    this.name = 'BreakwaterConfigError';
  }
}

function isBlank(value: unknown): boolean {
  return typeof value === 'string' && value.trim() === '';
}

export function numberThat(
  expected: string,
  test: (value: number) => boolean,
  parse: (text: string) => number = Number,
): Schema<number> {
  const fromText = (value: unknown): unknown => {
    const parsed = typeof value === 'string' && !isBlank(value) ? parse(value.trim()) : NaN;
    return Number.isNaN(parsed) ? value : parsed;
  };
  return withShorthand(fromText, z.number(expected).check(z.refine(test, expected)));
}

export function durationThat(range: string, test: (ms: number) => boolean): Schema<number> {
  return numberThat(
    `milliseconds, ${range}, or a time such as '2s'`,
    test,
    (text) => (parseDuration(text as StringValue) as number | undefined) ?? Number(text),
  );
}

export function wholeNumber(min: number, max = 1_000_000): Schema<number> {
  return numberThat(`a whole number from ${min} to ${max}`, (n) => Number.isInteger(n) && n >= min && n <= max);
}

export const duration = durationThat(`from 0 to ${MAX_DELAY_MS}`, (n) => n >= 0 && n <= MAX_DELAY_MS);
export const positiveDuration = durationThat(`above 0 and at most ${MAX_DELAY_MS}`, (n) => n > 0 && n <= MAX_DELAY_MS);
export const rate = numberThat('a fraction above 0 and at most 1 (0.5 is 50%)', (n) => n > 0 && n <= 1);
export const flag: Schema<boolean> = z.union([z.boolean(), z.stringbool()], 'true or false');

/** A function that may return a Promise. */
export function asyncCallback<Fn>(): Schema<Fn> {
  return z.custom<Fn>((value) => typeof value === 'function', 'a function');
}

/** A function whose answer is needed at once. */
export function callback<Fn>(): Schema<Fn> {
  return asyncCallback<Fn>().check(
    z.refine((value) => !types.isAsyncFunction(value), 'a function that is not async, since its answer is not awaited'),
  );
}

/** An object of optional settings that rejects unknown names. An empty string, as from the environment, is not given. */
export function optionsOf<Fields extends Record<string, z.ZodMiniType>>(
  fields: Fields,
  hints: Record<string, string> = {},
): Schema<{ [Name in keyof Fields]?: z.output<Fields[Name]> }> {
  const remedy = (name = ''): string =>
    Object.hasOwn(hints, name) ? `${hints[name]}` : `Use one of: ${Object.keys(fields).join(', ')}`;
  const unsetBlanks = (given: unknown): unknown => {
    if (!isShape(given)) return given;
    // A field that takes any value, such as an idempotency key, is data and no setting.
    const blanks = Object.keys(given).filter(
      (name) => isBlank(given[name]) && !(fields[name] instanceof z.ZodMiniUnknown),
    );
    return blanks.reduce((rest, name) => ({ ...rest, [name]: undefined }), given);
  };
  const known = z.strictObject(fields, {
    error: (issue) => (issue.code === 'unrecognized_keys' ? remedy(issue.keys[0]) : 'an object of options'),
  });
  return z.pipe(
    withShorthand(unsetBlanks, z.partial(known)),
    z.transform((given) => Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined))),
  ) as never;
}

/** Lets a shorthand, such as a bare number, stand for an options object. */
export function withShorthand<Output>(expand: (value: unknown) => unknown, schema: Schema<Output>): Schema<Output> {
  return z.pipe(z.transform(expand), schema);
}

/** Takes a flag in place of the options. A numeric string is left to the schema, for which it may be a time. */
export function orFlag<Output>(schema: Schema<Output>): Schema<Output | boolean> {
  return z.pipe(
    z.unknown(),
    z.transform((value, context) => {
      const isWord = typeof value === 'boolean' || (typeof value === 'string' && !/\d/.test(value));
      const word = isWord ? flag.safeParse(value) : undefined;
      const result = word?.success ? word : schema.safeParse(value, { reportInput: true });
      if (result.success) return result.data;
      for (const issue of result.error.issues) {
        const isAboutWhole = issue.path.length === 0 && issue.code !== 'unrecognized_keys';
        context.issues.push({
          ...issue,
          message: isAboutWhole ? `${issue.message}, or true or false` : issue.message,
        } as never);
      }
      return z.NEVER;
    }),
  );
}

/** Lets `true` stand for no options, and gives `undefined` for `false`. */
export function switchable<Output>(schema: Schema<Output>): Schema<Output | undefined> {
  return z.pipe(
    orFlag(schema),
    z.transform((given) => (given === true ? schema.parse({}) : given || undefined)),
  );
}

export function parseOptions<Output>(schema: Schema<Output>, given: unknown, place: string): Output {
  const result = schema.safeParse(given === undefined ? {} : given, { reportInput: true });
  if (result.success) return result.data;
  throw new BreakwaterConfigError(place, [...new Set(result.error.issues.map(describe))].join(' '));
}

function describe(issue: z.core.$ZodIssue): string {
  if (issue.code === 'unrecognized_keys') {
    return `unknown option "${[...issue.path, issue.keys[0]].join('.')}". ${issue.message}.`;
  }
  const subject = issue.path.length > 0 ? `"${issue.path.join('.')}"` : 'the argument';
  return `${subject} is ${inspect(issue.input, { depth: 0, maxStringLength: 60 })}, but must be ${issue.message}.`;
}
