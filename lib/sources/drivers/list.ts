import type { ChannelListeners, PatchedDriver } from './driver.js';
import { STORE_CHANNELS, STORE_DRIVERS } from './stores.js';

export const PATCHED_DRIVERS: readonly PatchedDriver[] = [...STORE_DRIVERS];

export const DRIVER_CHANNELS: readonly ChannelListeners[] = [...STORE_CHANNELS];
