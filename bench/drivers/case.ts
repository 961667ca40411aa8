/** A real client whose server is left out, so that only the client and the hook take time. */
export interface DriverCase {
  readonly label: string;
  /** The texts or commands to time, by name. Each is given a number that never repeats. */
  readonly workloads: Record<string, (n: number) => string>;
  /** Called before the library has patched anything. */
  prepare(): Hook;
}

export interface Hook {
  /** The object whose method the library wraps, and that method's name. */
  readonly owner: Record<string, unknown>;
  readonly method: string;
  /** What the method does when the library is absent. */
  readonly plain: unknown;
  /** Sends one, which ends at once. */
  send(text: string): void;
}
