import { subscribe } from 'node:diagnostics_channel';
import { processWide } from '../support/process-wide.js';
import { reportCallback } from '../support/user-callback.js';
import type { ChannelListeners } from './drivers/driver.js';

const channelsHeard = processWide('channels', () => new Set<string>());

/** Subscribes each listener to the diagnostics channel of its name, once for the process. */
export function listenOnce(listeners: ChannelListeners): void {
  for (const [name, listener] of Object.entries(listeners)) {
    if (channelsHeard.has(name)) continue;
    channelsHeard.add(name);
    subscribe(name, (message) => {
      try {
        listener(message as never);
      } catch (error) {
        // Node would throw it again as an uncaught exception.
        reportCallback(listener, `Watching ${name}`, error);
      }
    });
  }
}
