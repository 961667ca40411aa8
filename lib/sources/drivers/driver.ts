/** One loaded copy of a package. */
export interface LoadedPackage {
  readonly version: string;
  /** The exports of one of its files, such as `lib/client.js`. */
  load(file: string): unknown;
  /** For an ES module that may not be in use. Where `require` cannot load one, as under Jest, it gives `undefined`. */
  loadIfAble(file: string): unknown;
}

/** A client library that reports its effects once it is patched. */
export interface PatchedDriver {
  /** Its name on npm. */
  readonly name: string;
  /** The lowest and the highest major version that `patch` understands. */
  readonly majors: readonly [number, number];
  /**
   * For one build of a package that has several. Since an ES module leaves no trace in `require.cache`, this is also
   * asked about the copy that the application would import. Without it, any loaded file shows that a copy is in use.
   */
  readonly isInUse?: ((isLoaded: (file: string) => boolean) => boolean) | undefined;
  /** Called once for each copy. It throws, before it changes anything, if the copy is not as expected. */
  patch(copy: LoadedPackage): void;
}

/** A client library that tells of its effects by itself: its listeners, by the name of their diagnostics channel. */
export type ChannelListeners = Record<string, (message: never) => void>;

/** Patches a driver through one of its clients, if the value is one. It is given every provider, and their fields. */
export type ClientSpotter = (value: object) => void;
