import { steadyLoad } from '../scenarios/scenario.js';

/** A healthy dependency of its own, so that the code gets warm while the scenario's breakers and budgets stay cold. */
export const WARM_UP = 'warm-up';

/** The requests sent before each scenario. They are not recorded. */
export const WARM_UP_ARRIVALS = steadyLoad(120, 60, () => [WARM_UP]);
