import { inspect } from 'node:util';

/** Whose trouble a line is about. */
export interface LogSource {
  readonly dependency?: string;
  readonly partition?: string;
  readonly observed?: boolean;
}

/**
 * Text with fields. Nest's logger has no one way to pass both, so this is an object to a logger that spreads
 * its message, as those for pino and winston do, and a string to any other.
 */
export class LogLine {
  /** In one member, so that they cannot clash with the application's own fields. */
  readonly breakwater: object;

  constructor(
    readonly msg: string,
    event: string,
    { dependency, partition, observed }: LogSource,
    fields?: object,
  ) {
    this.breakwater = { event, dependency, partition, observed: observed || undefined, ...fields };
  }

  /** What winston calls `msg`. */
  get message(): string {
    return this.msg;
  }

  toString(): string {
    return this.msg;
  }

  toJSON(): string {
    return this.msg;
  }

  [inspect.custom](): string {
    return this.msg;
  }
}

/** Names a method in a line's text. Both names may come from outside, so they are escaped. */
export function methodInLog(label: string, dependency: string): string {
  return `${JSON.stringify(label).slice(1, -1)} (dependency ${JSON.stringify(dependency)})`;
}
