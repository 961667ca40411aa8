import { isIPv6 } from 'node:net';
import type { TargetKind } from '../core/coverage.js';
import type { Callee, Sender } from '../effects/index.js';
import { dig } from '../support/shapes.js';

/** As a client keeps it. Anything but a host's name or IP address is left out, as is the path of a Unix socket. */
export interface ServerAddress {
  readonly host?: unknown;
  readonly port?: unknown;
}

export interface CalleeSpec<Client, Sent> {
  readonly kind: TargetKind;
  readonly scheme: string;
  addressOf(client: Client): ServerAddress | undefined;
  /** Whether it is the client's own business, and no call of the user's. */
  isHousekeeping?(sent: Sent, sender: Sender | undefined): boolean;
}

const HOST_NAME = /^[\w.-]{1,253}$/;

/** For `noteCall`. A client's address is read until it is known, and then kept. */
export function driverCallee<Client extends object, Sent = undefined>(
  spec: CalleeSpec<Client, Sent>,
): Callee<Client | undefined, Sent> {
  const targets = new WeakMap<Client, string>();
  const learn = (client: Client): string | undefined => {
    const authority = authorityOf(spec.addressOf(client) ?? {});
    return authority && targets.set(client, `${spec.scheme}://${authority}`).get(client);
  };
  return {
    kind: spec.kind,
    targetOf(client, sent, _runtime, sender): string | undefined {
      if (spec.isHousekeeping?.(sent, sender)) return undefined;
      return (client && (targets.get(client) ?? learn(client))) ?? spec.scheme;
    },
  };
}

function authorityOf({ host, port }: ServerAddress): string | undefined {
  if (typeof host !== 'string' || !(Number(port) > 0)) return undefined;
  if (HOST_NAME.test(host)) return `${host}:${Number(port)}`;
  return isIPv6(host) ? `[${host}]:${Number(port)}` : undefined;
}

/** For a client that keeps only its socket. Node notes the name that it looked up, which outlasts an IP address. */
export function peerOf(socket: unknown): ServerAddress {
  return { host: dig(socket, '_host') ?? dig(socket, 'remoteAddress'), port: dig(socket, 'remotePort') };
}

/** Whether a channel or a topic is where a Nest microservice sends its answers, which are no calls. */
export function isReplyRoute(name: unknown): boolean {
  return typeof name === 'string' && name.endsWith('.reply');
}
