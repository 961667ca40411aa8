export { BreakwaterDashboardModule } from './dashboard.module.js';
export type { BreakwaterDashboardOptions } from './dashboard.options.js';
