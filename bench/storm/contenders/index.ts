import { breakwater } from './breakwater.js';
import { cockatielConsecutive, cockatielSampling } from './cockatiel.js';
import type { Contender } from './contender.js';
import { opossum } from './opossum.js';
import { plainRetries, unprotected } from './plain.js';

/** The other libraries. */
export const PEERS: readonly Contender[] = [cockatielSampling, cockatielConsecutive, opossum];

/** Everyone, in the order of the tables. */
export const CONTENDERS: readonly Contender[] = [unprotected, plainRetries, ...PEERS, breakwater];
