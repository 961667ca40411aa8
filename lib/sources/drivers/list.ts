import type { ChannelListeners, PatchedDriver } from './driver.js';

export const PATCHED_DRIVERS: readonly PatchedDriver[] = [];

export const DRIVER_CHANNELS: readonly ChannelListeners[] = [];
