import * as z from 'zod/mini';
import { optionsOf, type Schema } from '../../support/options.js';

/** The built-in health route. */
export interface HealthOptions {
  /** Serves the indicator on exactly this path, and on `ready` and `live` below it, outside any global prefix and guards. Default: off. */
  path?: string;
}

const PATH = 'a plain path such as "health"';

export const healthSchema: Schema<HealthOptions> = optionsOf({
  path: z.string(PATH).check(z.regex(/^[\w\-./~]+$/, PATH)),
});
