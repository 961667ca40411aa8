/** An origin, a database or a broker that was called with no protection. */
export interface UnprotectedTarget {
  readonly kind: 'origin' | 'database' | 'broker';
  /** Such as `https://api.example.com` or `postgres://db:5432`. It holds no path, query or credential. */
  readonly target: string;
  /** The calls that were made outside every protected call. */
  readonly outside: number;
  /** Those that were made inside one, but with no deadline. */
  readonly noDeadline: number;
}

/** Counts one application's unprotected calls. */
export class Coverage {
  list(): UnprotectedTarget[] {
    return [];
  }
}
