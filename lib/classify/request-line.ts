import { isAttempt } from '../core/attempt.js';
import { hasTarget, type Scope } from '../core/scope.js';
import { isIdempotentVerb } from './readers/http.js';
import { matchesRequest, type RequestPatterns } from './request-patterns.js';
import { type DependencyRules, isGrpcRead } from './rules.js';
import { type HeaderReader, isTelemetry } from './telemetry.js';

/** Where a request goes. */
export interface Address {
  readonly origin: string;
  readonly path: string;
  /** With its `?`, or empty. */
  readonly query: string;
  readonly isGrpc?: boolean;
}

/** What tells one request from another before it has an answer. */
export interface RequestLine {
  readonly verb: string;
  readonly origin: string;
  readonly path: string;
  /** Sending it twice does no more than sending it once. */
  readonly idempotent: boolean;
  /** It is no part of the work of the call that it leaves from. */
  readonly isIgnored: boolean;
}

/** `target` is a path, or a whole URL as an adapter or a proxy is given. */
export function addressOf(target: string, origin = 'http://localhost'): Address {
  const url = URL.parse(target.startsWith('/') ? origin + target : target) ?? URL.parse(target, origin);
  return { origin: url?.origin ?? '', path: url?.pathname ?? target, query: url?.search ?? '' };
}

/** A gRPC service stands for its origin, since an interceptor is not told the host. */
export function grpcAddressOf(path: string): Address {
  return { origin: path.slice(0, path.lastIndexOf('/')), path, query: '', isGrpc: true };
}

/** Says what a request is, by its verb, its protocol and the rules of the call that it leaves from. */
export function lineOf(
  scope: Scope | undefined,
  method: string,
  address: Address,
  header: HeaderReader,
  runtime = scope?.runtime,
): RequestLine {
  const { origin, path, query, isGrpc } = address;
  const verb = method.toUpperCase();
  const rules = scope?.closest(isAttempt)?.call.method.rules as DependencyRules | undefined;
  const isListed = (role: string, patterns: unknown): boolean =>
    patterns !== undefined &&
    matchesRequest(role, patterns as RequestPatterns, { method: verb, url: isGrpc ? path : origin + path + query });
  // Nothing in a gRPC call says whether it writes.
  const isRepeatable = isGrpc ? isGrpcRead(rules ?? {}, path) : isIdempotentVerb(verb);
  // A PUT or a DELETE is safe to repeat only where it was first sent.
  const mayMove = isRepeatable && (verb === 'PUT' || verb === 'DELETE') && scope?.closest(hasTarget) !== undefined;
  return {
    verb,
    origin,
    path,
    idempotent: isRepeatable && !mayMove && !isListed('writeRequests', rules?.writeRequests),
    isIgnored:
      isListed('ignoreRequests', rules?.ignoreRequests) ||
      isListed('ignoreRequests', runtime?.ignoreRequests) ||
      (!isRepeatable && isTelemetry(path, query, header)),
  };
}

export function routeOf({ verb, path }: RequestLine): string {
  return `${verb} ${path}`;
}

export function targetOf(line: RequestLine): string {
  return `${line.origin} ${routeOf(line)}`;
}
