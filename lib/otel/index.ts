export { type BreakwaterOtelAsyncOptions, BreakwaterOtelModule } from './otel.module.js';
export type { BreakwaterOtelOptions } from './otel.options.js';
