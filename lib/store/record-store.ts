/** One request's hold on a key. */
export interface Hold {
  readonly key: string;
  readonly owner: string;
  /** Milliseconds that the record lasts after each write. */
  readonly ttlMs: number;
}

export interface Found {
  readonly record: string;
  /** Its owner renewed the lock lately, so is still alive. */
  readonly locked: boolean;
}

/** Idempotency records, as text. Each operation is atomic and safe to repeat, and rejects if the store cannot do it. */
export interface RecordStore {
  /** Takes a free key, or else gives what is there. A lock that has lapsed does not free its key. */
  claim(hold: Hold, record: string, lockMs: number): Promise<Found | undefined>;
  /** Replaces the owner's record and lock, or restores them if the store lost them. Another's are left alone. */
  write(hold: Hold, record: string, lockMs: number): Promise<void>;
  /** Frees the key, if it is the owner's. */
  release(hold: Hold): Promise<void>;
}
