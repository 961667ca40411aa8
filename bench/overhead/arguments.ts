import { parseArgs } from 'node:util';
import { named } from '../support/arguments.js';
import type { Case } from './case.js';
import { CASES, PARTS } from './cases/index.js';

/** What the command line asks for. */
export interface Arguments {
  /** The cases of each table. */
  readonly tables: readonly (readonly Case[])[];
  readonly memory: boolean;
  readonly rounds: number;
  readonly scale: number;
}

const USAGE = `Usage: npm run bench -- [part or case...] [--rounds N] [--scale X]

  --rounds N  Fresh processes for each contender. Default: 3.
  --scale X   Multiplies how long each one warms up and runs. Default: 1.

Parts, and their cases. A case that is named runs against its baseline alone. Default: all.
${Object.entries(PARTS)
  .map(([part, cases]) => `  ${part.padEnd(10)}  ${cases.map(({ name }) => name).join(', ')}`)
  .join('\n')}
  memory

To profile a case or a baseline: node --cpu-prof bench/dist/overhead/measure.process.js <name> [scale]`;

function withBaselineAlone(name: string): Case {
  const chosen = named('part or case', CASES, name);
  return { ...chosen, against: chosen.against.slice(0, 1) };
}

/** Ends the process with the usage if that is asked for, or if an argument is wrong. */
export function readArguments(): Arguments {
  try {
    const { values, positionals } = parseArgs({
      allowPositionals: true,
      options: {
        rounds: { type: 'string', default: '3' },
        scale: { type: 'string', default: '1' },
        help: { type: 'boolean', short: 'h' },
      },
    });
    if (values.help) {
      console.log(USAGE);
      process.exit(0);
    }
    const [rounds, scale] = [Number(values.rounds), Number(values.scale)];
    if (!Number.isInteger(rounds) || rounds < 1) throw new Error('--rounds takes a whole number from 1.');
    if (!(scale > 0 && scale <= 20)) throw new Error('--scale takes a number above 0, up to 20.');
    const names = positionals.length > 0 ? positionals : [...Object.keys(PARTS), 'memory'];
    const parts = Object.entries(PARTS).flatMap(([name, cases]) => (names.includes(name) ? [cases] : []));
    const singles = names.filter((name) => name !== 'memory' && !Object.hasOwn(PARTS, name)).map(withBaselineAlone);
    return {
      tables: singles.length > 0 ? [...parts, singles] : parts,
      memory: names.includes('memory'),
      rounds,
      scale,
    };
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}
