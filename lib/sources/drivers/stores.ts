import type { ChannelListeners, PatchedDriver } from './driver.js';

export const STORE_DRIVERS: readonly PatchedDriver[] = [];

export const STORE_CHANNELS: readonly ChannelListeners[] = [];
