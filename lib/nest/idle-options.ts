import { closest, distance } from 'fastest-levenshtein';
import { type MethodSpec, policiesOf } from '../registry/dependency-settings.js';
import type { DependencyTable } from '../registry/dependency-table.js';
import type { DependencyState } from '../registry/dependency.js';
import type { GivenDependency } from '../registry/dependency.options.js';
import { listingOf, POLICIES } from '../registry/policies.js';
import { LogLine } from '../support/log-line.js';
import { logger } from '../support/logger.js';
import { dig } from '../support/shapes.js';

const MAX_WARNINGS = 50;
const UNLESS = 'unless registry.execute or a module that is loaded later uses it';

/** Names the configuration that no method takes up. It cannot be an error, since `execute` may yet use it. */
export function warnOfIdleOptions(table: DependencyTable): void {
  const all = table.all();
  const used = all.filter(({ methods }) => methods.length > 0);
  const usedNames = used.map(({ name }) => name);
  const configured = all.filter(({ configuration, labels }) => configuration.isGiven && !labels.hasBeenExecuted);
  const idleDefaults = used.length === 0 ? [] : idleOptions(table.defaults, used);
  const warnings = [
    ...idleDefaults.map((problem) => warningOf(`The defaults have ${problem}`, undefined)),
    ...configured.flatMap((dependency) =>
      problemsOf(dependency, usedNames).map((text) => warningOf(text, dependency.name)),
    ),
  ];
  for (const warning of warnings.slice(0, MAX_WARNINGS)) logger.warn(warning);
  if (warnings.length > MAX_WARNINGS) logger.warn(`${warnings.length - MAX_WARNINGS} more options seem to do nothing.`);
  for (const dependency of used) if (table.isPrivate(dependency.name)) warnOfUnnamedKey(dependency);
}

function warningOf(text: string, dependency: string | undefined): LogLine {
  return new LogLine(text, 'idle-option', { dependency });
}

/** The dependency's name goes into each key, and that of a method with none comes from its class. */
function warnOfUnnamedKey({ name, methods }: DependencyState): void {
  if (!methods.some(({ policies }) => dig(policies.retry, 'idempotencyKey'))) return;
  const quoted = JSON.stringify(name);
  const text = `${quoted} has an idempotencyKey but no dependency name, so its keys change if its class is renamed or minified, and a repeat that spans that deploy is done twice. Name it: @Retry(${quoted}, …) keeps the keys that it sends now.`;
  logger.warn(new LogLine(text, 'advice', { dependency: name }));
}

function problemsOf(dependency: DependencyState, usedNames: string[]): string[] {
  const { name, methods, layers } = dependency;
  const subject = `Dependency ${JSON.stringify(name)}`;
  if (methods.length > 0)
    return idleOptions(layers.overrides, [dependency]).map((problem) => `${subject} has ${problem}`);
  return [
    `${subject} is configured, but no method names it. That does nothing, ${UNLESS}.${suggestion(name, usedNames)}`,
  ];
}

function idleOptions(given: GivenDependency, dependencies: DependencyState[]): string[] {
  const methods = dependencies.flatMap((dependency) => dependency.methods);
  const problems = withoutDecorator(given, methods);
  if (Object.keys(given.partitions ?? {}).length > 0 && !dependencies.some(isPartitioned))
    problems.push('"partitions", but no partitionBy. Add that function');
  return problems.map((problem) => `${problem}: the option does nothing, ${UNLESS}.`);
}

function isPartitioned({ layers: { defaults, overrides }, methods }: DependencyState): boolean {
  return [defaults, overrides, ...methods].some(({ partitionBy }) => partitionBy);
}

/** Options that serve a policy of another name. */
const SERVES: Record<string, string> = { budget: 'retry', critical: 'breaker' };

function withoutDecorator(
  { policies = {}, switches = {}, critical }: GivenDependency,
  methods: MethodSpec[],
): string[] {
  const tuned = Object.keys(policies).filter((name) => Object.keys(policies[name] ?? {}).length > 0);
  const given = new Set([...tuned, ...Object.keys(switches), ...(critical ? ['critical'] : [])]);
  return [...given].flatMap((option) => {
    const name = Object.hasOwn(SERVES, option) ? (SERVES[option] as string) : option;
    const policy = POLICIES.find((listed) => listed.name === name);
    const decorator = policy?.decorator ?? name;
    if (
      (policy && listingOf(policy)?.isUniversal) ||
      switches[name] === false ||
      methods.some((method) => policiesOf(method)[name])
    )
      return [];
    return `"${option}", but no method with @${decorator}. Add the decorator`;
  });
}

function suggestion(name: string, usedNames: string[]): string {
  if (usedNames.length === 0) return '';
  const nearest = closest(name, usedNames);
  const isNear = distance(name.toLowerCase(), nearest.toLowerCase()) <= Math.max(2, name.length / 2);
  return isNear ? ` Did you mean ${JSON.stringify(nearest)}?` : '';
}
