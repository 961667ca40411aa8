export { DeadlineExceededError } from '../../core/errors.js';
export { Deadline } from './deadline.decorator.js';
export type { CallerDeadlineEvent, DeadlineEvent } from './deadline.events.js';
export type { DeadlineOptions } from './deadline.options.js';
