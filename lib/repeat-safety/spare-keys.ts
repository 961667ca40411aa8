import { MAX_REMEMBERED } from './bounded.js';

/** A derived key whose request got a 401. */
export interface SpareKey {
  readonly key: string;
  readonly route: string;
  /** It went to a request that asked for a key, which may have been another write. */
  isReissued: boolean;
}

/**
 * A write that got a 401 is sent again with a new token. A repeat of the attempt gets no 401, and must match that
 * second request. So the key waits here, for a resend that either brings it along or asks for one as a new write does.
 */
export class SpareKeys {
  /** Oldest first, as the resends come. */
  private readonly waiting: SpareKey[] = [];

  keep(key: string, route: string): SpareKey {
    const spare = { key, route, isReissued: false };
    if (this.waiting.push(spare) > MAX_REMEMBERED) this.waiting.shift();
    return spare;
  }

  reissue(route: string): string | undefined {
    const spare = this.take((one) => one.route === route);
    if (spare) spare.isReissued = true;
    return spare?.key;
  }

  /** A request has brought this key along, so no other may be given it. */
  withdraw(key: string): void {
    this.take((one) => one.key === key);
  }

  private take(test: (spare: SpareKey) => boolean): SpareKey | undefined {
    const at = this.waiting.findIndex(test);
    return at < 0 ? undefined : this.waiting.splice(at, 1)[0];
  }
}
