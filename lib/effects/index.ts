export * from './port.js';
export { hazardOf, isHazard } from '../repeat-safety/hazards.js';
export { discardFailure } from '../repeat-safety/ledger.js';
