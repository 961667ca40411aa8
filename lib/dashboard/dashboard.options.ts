import type { CanActivate, ModuleMetadata, Type } from '@nestjs/common';
import * as z from 'zod/mini';
import { BreakwaterConfigError, callback, type Flag, flag, optionsOf, parseOptions } from '../support/options.js';
import { dig, isShape } from '../support/shapes.js';

/** The options of `BreakwaterDashboardModule`. Give it `guards`, or `public: true`. */
export interface BreakwaterDashboardOptions {
  /** Where it is served, under the global prefix and with no version. Default `'breakwater'`. */
  path?: string;
  /** Who may see it: classes or instances, as for `@UseGuards`. Global guards run first, and do not replace these. */
  guards?: readonly (Type<CanActivate> | CanActivate)[];
  /** Lets it start with no `guards`. Default false. */
  public?: Flag;
  /** The modules that export what the guards inject. */
  imports?: ModuleMetadata['imports'];
  /** Decorators for its one route, such as the `Roles('admin')` that a guard reads, or `SkipThrottle()`. */
  decorators?: readonly MethodDecorator[];
}

export type DashboardSettings = Required<Omit<BreakwaterDashboardOptions, 'public'>>;

export const PLACE = 'BreakwaterDashboardModule';
const PATH = 'a path such as "admin/breakwater", with no parameter, wildcard or query';

/** Nest 11 skips a guard that has no `canActivate`, which would leave the page open. */
const isGuard = (value: unknown): boolean =>
  typeof dig(typeof value === 'function' ? value.prototype : value, 'canActivate') === 'function';

const schema = optionsOf({
  path: z.string(PATH).check(z.regex(/^(?!.*(?:\/\/|(?:^|\/)\.\.?(?:\/|$)))[\w.~@/-]+$/, PATH)),
  guards: z.array(
    z.custom<CanActivate>(isGuard, 'a guard: a class or an object with a canActivate method'),
    'an array of guards',
  ),
  public: flag,
  imports: z.array(
    z.custom<Type>((given) => isShape(given) || typeof given === 'function', 'a module'),
    'an array of modules',
  ),
  decorators: z.array(callback<MethodDecorator>(), 'an array of decorators'),
});

export function readDashboardOptions(given: unknown): DashboardSettings {
  const options = parseOptions(schema, given, PLACE);
  const { path = 'breakwater', guards = [], imports = [], decorators = [] } = options;
  if (guards.length > 0 || options.public) return { path, guards, imports, decorators };
  throw new BreakwaterConfigError(
    PLACE,
    'it has no guard, and it shows your dependencies and partition keys. Give it guards: [YourGuard], or public: true ' +
      'if anyone who can reach it may look. A global guard does not count, since it may not authenticate: list it here too.',
  );
}
