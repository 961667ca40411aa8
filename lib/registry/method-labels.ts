import { Timing } from '../core/timing.js';
import { MethodHistory } from '../effects/index.js';
import { LogLine, methodInLog } from '../support/log-line.js';
import { logger } from '../support/logger.js';

/** Operations become metric labels, and are never forgotten. Further ones share one label. */
const MAX_OPERATIONS = 100;
const OTHER_OPERATIONS = 'other';

interface Memory {
  readonly history: MethodHistory;
  readonly timing: Timing;
}

/** The labels of one dependency's methods and operations, and what is remembered under each. */
export class MethodLabels {
  /** Of any method. It is all that is known of one that has never been run. */
  lastFailureMs = 0;

  private readonly operations = new Set<string>();
  private readonly memories = new Map<string, Memory>();
  private readonly warnings = new Set<string>();

  constructor(private readonly dependency: string) {}

  get hasBeenExecuted(): boolean {
    return this.operations.size > 0;
  }

  /** What events, metrics and the log call an `execute`. */
  labelFor(operation: string): string {
    if (this.operations.size < MAX_OPERATIONS) this.operations.add(operation);
    if (this.operations.has(operation)) return operation;
    this.warnOnce(
      'execute',
      'operations',
      `has had ${MAX_OPERATIONS} different operations, so further ones are reported as "${OTHER_OPERATIONS}". Name an operation after what it does, not after its input.`,
    );
    return OTHER_OPERATIONS;
  }

  memoryOf(label: string): Memory {
    const memory = this.memories.get(label) ?? { history: new MethodHistory(), timing: new Timing(this) };
    this.memories.set(label, memory);
    return memory;
  }

  warnOnce(label: string, topic: string, message: string): void {
    const id = `${topic} ${label}`;
    if (this.warnings.has(id)) return;
    this.warnings.add(id);
    const text = `${methodInLog(label, this.dependency)} ${message}`;
    logger.warn(new LogLine(text, 'advice', { dependency: this.dependency }, { method: label }));
  }
}
