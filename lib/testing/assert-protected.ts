import * as z from 'zod/mini';
import { MAX_TARGETS, OTHER_TARGETS, type UnprotectedTarget } from '../core/coverage.js';
import type { DependencyRegistry, RegistryDescription } from '../registry/dependency.registry.js';
import { BreakwaterConfigError, optionsOf, parseOptions } from '../support/options.js';
import { dig } from '../support/shapes.js';

/** The options of `assertProtected`. */
export interface AssertProtectedOptions {
  /** The targets that may be unprotected. Text is a whole target, where `*` is anything, as in `'redis://127.0.0.1:*'`. Default: none. */
  allow?: readonly (string | RegExp)[];
  /** An earlier `registry.describe()`, whose calls are left out, such as those of the boot. Default: every call counts. */
  since?: RegistryDescription;
}

const schema = optionsOf({
  allow: z.array(z.union([z.string(), z.instanceof(RegExp)], 'a target or a RegExp'), 'a list of targets or RegExps'),
  since: z.custom<RegistryDescription>(
    (given) => Array.isArray(dig(given, 'unprotected')),
    'what registry.describe() gave',
  ),
});

/** Throws if the application has called anything outside every protected call, or with no deadline. */
export function assertProtected(registry: DependencyRegistry, options?: AssertProtectedOptions): void {
  if (typeof dig(registry, 'describe') !== 'function')
    throw new BreakwaterConfigError('assertProtected', 'the first argument must be app.get(DependencyRegistry).');
  const { allow = [], since } = parseOptions(schema, options, 'assertProtected');
  const patterns = allow.map(toRegExp);
  const found = registry
    .describe()
    .unprotected.map((now) => less(now, since?.unprotected ?? []))
    .filter(({ outside, noDeadline }) => outside > 0 || noDeadline > 0)
    .filter(({ target }) => !patterns.some((pattern) => target.search(pattern) >= 0));
  if (found.length > 0) throw new Error(['Unprotected calls:', ...found.map(lineOf), ...remediesFor(found)].join('\n'));
}

function toRegExp(pattern: string | RegExp): RegExp {
  if (typeof pattern !== 'string') return pattern;
  return new RegExp(`^${pattern.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`);
}

function less(now: UnprotectedTarget, earlier: readonly UnprotectedTarget[]): UnprotectedTarget {
  const before = earlier.find(({ kind, target }) => kind === now.kind && target === now.target);
  if (!before) return now;
  return { ...now, outside: now.outside - before.outside, noDeadline: now.noDeadline - before.noDeadline };
}

function lineOf({ kind, target, outside, noDeadline }: UnprotectedTarget): string {
  const name = target === OTHER_TARGETS ? `${target}, beyond the first ${MAX_TARGETS}` : target;
  const counts = [
    outside > 0 && `${outside} outside any protected call`,
    noDeadline > 0 && `${noDeadline} with no deadline`,
  ];
  return `  ${kind} ${name}: ${counts.filter(Boolean).join(', ')}`;
}

function remediesFor(found: readonly UnprotectedTarget[]): string[] {
  return [
    found.some(({ outside }) => outside > 0) &&
      'Make the calls that are outside from a method with @Resilient or @Deadline. Wrap the test’s own in uncounted().',
    found.some(({ noDeadline }) => noDeadline > 0) && 'Give the methods that have no deadline a @Deadline.',
    'To accept a target as it is, list it in "allow", where * stands for anything, such as a port.',
  ].filter((line) => line !== false);
}
