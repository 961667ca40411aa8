import { type Address, lineOf, type RequestLine } from '../../classify/request-line.js';
import type { HeaderReader } from '../../classify/telemetry.js';
import { type Callee, openApplications } from '../../effects/index.js';

/** What the wire knows of a request when it first shows it. */
export interface WireRequest {
  readonly verb: string;
  address(): Address;
  readonly header: HeaderReader;
  /** Its origin, where its address has none, as that of gRPC does not. */
  readonly server?: (() => string) | undefined;
}

/** That of a name of 253 characters. A URL from outside may have a longer one, which leads nowhere. */
const MAX_ORIGIN_LENGTH = 267;
const LOOPBACK = /^https?:\/\/(?:127\.0\.0\.1|localhost|\[::1\]):(\d+)$/;

/** A line that has been read by the same application's rules is used, so that the user's patterns are asked once. */
export const ORIGINS: Callee<WireRequest, RequestLine | undefined> = {
  kind: 'origin',
  targetOf({ verb, address, header, server }, known, runtime, scope): string | undefined {
    const line = known && runtime === scope?.runtime ? known : lineOf(scope, verb, address(), header, runtime);
    const origin = server?.() ?? line.origin;
    if (line.isIgnored || !origin || (!scope && isOwnServer(origin))) return undefined;
    return origin.slice(0, MAX_ORIGIN_LENGTH);
  },
};

/** A request to it from outside every context is a test's, as with supertest, and no call to a dependency. */
function isOwnServer(origin: string): boolean {
  const port = LOOPBACK.exec(origin)?.[1];
  return port !== undefined && openApplications().some(({ coverage }) => coverage.ownPort?.() === Number(port));
}
