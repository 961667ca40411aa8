export type { CacheStaleEvent } from './cache.operator.js';
export type { CacheNumbers, CacheOptions, Staleness } from './cache.options.js';
export { Cached } from './cache.policy.js';
export type { CacheHandle, CacheSnapshot } from './cache.state.js';
export type { CacheKey, CacheKeyPart } from './key.js';
