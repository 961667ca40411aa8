/** One loaded copy of a package. */
export interface LoadedPackage {
  readonly version: string;
  /** The exports of one of its files, such as `lib/client.js`. */
  load(file: string): unknown;
}

/** A client library that reports its effects once it is patched. */
export interface PatchedDriver {
  /** Its name on npm. */
  readonly name: string;
  /** The lowest and the highest major version that `patch` understands. */
  readonly majors: readonly [number, number];
  /** Called once for each copy. It throws, before it changes anything, if the copy is not as expected. */
  patch(copy: LoadedPackage): void;
}

/** A client library that tells of its effects by itself: its listeners, by the name of their diagnostics channel. */
export type ChannelListeners = Record<string, (message: never) => void>;
