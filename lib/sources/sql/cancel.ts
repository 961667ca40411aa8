import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import { cancelSignalOf, type Sender, uncounted } from '../../effects/index.js';
import type { Statement } from './grammar.js';

/** For connecting, and again for the server's answer. */
const MAX_WAIT_MS = 5000;

/** A second connection to the same server, which only cancels. */
export interface SideConnection {
  readonly opened: Promise<unknown>;
  /** Resolves once the server has dealt with the request. */
  cancel(): Promise<unknown>;
  close(): void;
}

/** Calls `cancel` if the sender's attempt is cancelled and the application asks for this. Gives a way to stop listening. */
export function whenCancelled(
  statement: Statement,
  sender: Sender | undefined,
  cancel: () => Promise<unknown>,
): (() => void) | undefined {
  const signal = sender && !statement.ends && !statement.begins ? cancelSignalOf(sender) : undefined;
  if (!signal) return undefined;
  // A statement that cannot be cancelled runs on, as it would without the option.
  const listener = (): void => void uncounted(cancel).catch(() => undefined);
  // An attempt may have many statements at once.
  setMaxListeners(0, signal);
  signal.addEventListener('abort', listener);
  return () => signal.removeEventListener('abort', listener);
}

/**
 * A server cancels whatever a connection is running when the request arrives. So it is sent only while the statement
 * is the last that the socket has carried, and the socket sends nothing more until the server has answered.
 */
export async function cancelAlone(socket: Duplex, isAlone: () => boolean, open: () => SideConnection): Promise<void> {
  if (!isAlone()) return;
  const side = open();
  try {
    await inTime(side.opened);
    if (!isAlone()) return;
    socket.cork();
    await inTime(side.cancel()).then(
      () => socket.uncork(),
      // The request may yet arrive.
      () =>
        socket.destroy(new Error('The connection was closed, since a request to cancel its statement got no answer.')),
    );
  } finally {
    side.close();
  }
}

function inTime(work: Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, MAX_WAIT_MS, new Error('No answer')).unref();
    work
      .then(resolve, reject)
      .finally(() => clearTimeout(timer))
      .catch(reject);
  });
}
