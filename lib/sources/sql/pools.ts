import { dig } from '../../support/shapes.js';
import { knowingReads, watchCheckout } from '../checkout.js';
import type { PatchedDriver } from '../drivers/driver.js';
import { type AnyFunction, prototypeIn, wrapMethods } from '../drivers/wrap.js';
import { statementOf } from './statement.js';
import type { Dialect } from './tokens.js';

/** Wraps a pool's method whose first argument is a statement, or holds one. */
export function knowingStatement(dialect: Dialect, run: AnyFunction): AnyFunction {
  return knowingReads((given) => !statementOf(dig(given, 'text') ?? dig(given, 'sql') ?? given, dialect).write, run);
}

const poolOf = (name: string, majors: PatchedDriver['majors'], file: string): PatchedDriver => ({
  name,
  majors,
  patch: (copy) => wrapMethods(prototypeIn(copy, file, 'Pool'), { acquire: watchCheckout }),
});

/** Those of Knex and Sequelize, which do not use their drivers' own. */
export const ORM_POOLS = [poolOf('tarn', [3, 3], 'dist/Pool.js'), poolOf('sequelize-pool', [7, 8], 'lib/Pool.js')];
