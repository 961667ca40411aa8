// For sources.
export { addApplication, openApplications } from './applications.js';
export { type Callee, type Caller, noteCall, onBehalfOf, uncounted } from './coverage.js';
export type { Effect, EffectSpec, Ending } from './log.js';
export {
  beginEffect,
  bindToSender,
  cancelSignalOf,
  currentSender,
  markWrite,
  refusalOfWrite,
  rootOf,
  type Sender,
} from './port.js';
export { Transaction } from './transactions.js';

// For HTTP and gRPC, whose effects also carry keys and explain failures.
export { Announcement, recordFromWire } from './announcement.js';
export { endedAttempt, noteSighting } from './history.js';
export { keyForRequest, trustKey } from './keys/derivation.js';
export { isUnderKey, leftoverScope } from './keys/holders.js';
export { guardOneShotBody, guardPayload, isAnyPayloadOwed, Payload } from './keys/payloads.js';
export { type Progress, requestsOf, type SentRequest } from './request.js';
export { isBrokenOff, isStarved, streamsIn } from './streams.js';

// For those who repeat work, or judge it.
export { dependencyRequests } from './attribution.js';
export { noteFailure, rememberFailure } from './failures.js';
export { MethodHistory } from './history.js';
export { MethodInterpreter } from './interpreter.js';
export { keyOf, readOwnKey, setOwnKey, toKey } from './keys/derivation.js';
export { linger } from './keys/holders.js';
export { hasSentWithKey, sendWithKey } from './keys/send-with-key.js';
export { logOf, nameOf } from './log.js';
export { watchUnkeyedWrites } from './redelivery.js';
export { failedOnRefusal, hasWritten, isAtWork, mayWrite, watchLeftovers } from './rule.js';
