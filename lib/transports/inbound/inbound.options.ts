import * as z from 'zod/mini';
import type { PriorityLevel } from '../../core/priority.js';
import { callback, flag, type Flag, optionsOf, type Schema } from '../../support/options.js';
import type { UserValue } from '../../support/shapes.js';

/** Gets the Express or Fastify request, before its body is read and before guards, or the gRPC call. */
export type RequestPredicate = (request: UserValue) => boolean;

/** Gets the same. */
export type PriorityChooser = (request: UserValue) => PriorityLevel | undefined;

/** How incoming requests may cut their own work short, and what becomes of them in an overload. */
export interface InboundOptions {
  /** Obeys the caller's deadline and priority headers. Default false: a stranger's 1 ms could cancel work that others share. */
  trustDeadline?: Flag | RequestPredicate;
  /** Cancels writes too. Default false, so that a checkout is not stopped between the charge and the order. */
  cancelWrites?: Flag;
  /** Treats a client that left like an expired deadline. Default false. */
  cancelOnDisconnect?: Flag;
  /** Marks further requests, such as gRPC queries, as reads. GET, HEAD and OPTIONS always are. */
  isRead?: RequestPredicate;
  /** Refuses the HTTP requests that this process has no time for, lowest priority first. `'observe'` only reports. Default false. */
  shed?: Flag | 'observe';
  /** Chooses a request's priority, before its body is read. If it returns nothing, a trusted header or `@Priority` decides. */
  priority?: PriorityChooser;
}

export interface InboundSettings {
  readonly trustDeadline?: boolean | RequestPredicate;
  readonly cancelWrites?: boolean;
  readonly cancelOnDisconnect?: boolean;
  readonly isRead?: RequestPredicate;
  readonly shed?: boolean | 'observe';
  readonly priority?: PriorityChooser;
}

export const inboundSchema: Schema<InboundSettings> = optionsOf({
  trustDeadline: z.union([flag, callback<RequestPredicate>()], 'true, false or a function of the request'),
  cancelWrites: flag,
  cancelOnDisconnect: flag,
  isRead: callback<RequestPredicate>(),
  shed: z.union(
    [flag, z.pipe(z.string().check(z.trim(), z.toLowerCase()), z.literal('observe'))],
    "true, false or 'observe'",
  ),
  priority: callback<PriorityChooser>(),
});
