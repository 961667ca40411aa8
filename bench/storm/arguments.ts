import { parseArgs } from 'node:util';
import { SCENARIOS, scenarioNamed } from './scenarios/index.js';
import type { Scenario } from './scenarios/scenario.js';

/** What the command line asks for. */
export interface Arguments {
  readonly scenarios: readonly Scenario[];
  readonly seed: number;
  readonly updateDocs: boolean;
}

const USAGE = `Usage: npm run bench:storm -- [scenario...] [--seed N] [--update-docs]

  scenario       ${SCENARIOS.map(({ name }) => name).join(', ')}. Default: all.
  --seed N       Seeds the failures and the jitter. Default: 1.
  --update-docs  Also writes the charts to docs/images.`;

/** Ends the process with the usage if that is asked for, or if an argument is wrong. */
export function readArguments(): Arguments {
  try {
    const { values, positionals } = parseArgs({
      allowPositionals: true,
      options: {
        seed: { type: 'string', default: '1' },
        'update-docs': { type: 'boolean', default: false },
        help: { type: 'boolean', short: 'h' },
      },
    });
    if (values.help) {
      console.log(USAGE);
      process.exit(0);
    }
    // V8 takes a 32-bit seed, and reads 0 as none.
    if (!/^[1-9]\d{0,8}$/.test(values.seed)) throw new Error('--seed takes a whole number from 1 to 999999999.');
    const scenarios = positionals.length > 0 ? positionals.map(scenarioNamed) : SCENARIOS;
    return { scenarios, seed: Number(values.seed), updateDocs: values['update-docs'] };
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}
