import { MethodHistory } from '../effects/index.js';
import { LogLine, methodInLog } from '../support/log-line.js';
import { logger } from '../support/logger.js';

/** Operations become metric labels, and are never forgotten. Further ones share one label. */
const MAX_OPERATIONS = 100;
const OTHER_OPERATIONS = 'other';

/** The labels of one dependency's methods and operations, and what is remembered under each. */
export class MethodLabels {
  private readonly operations = new Set<string>();
  private readonly histories = new Map<string, MethodHistory>();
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

  historyOf(label: string): MethodHistory {
    const history = this.histories.get(label) ?? new MethodHistory();
    this.histories.set(label, history);
    return history;
  }

  warnOnce(label: string, topic: string, message: string): void {
    const id = `${topic} ${label}`;
    if (this.warnings.has(id)) return;
    this.warnings.add(id);
    const text = `${methodInLog(label, this.dependency)} ${message}`;
    logger.warn(new LogLine(text, 'advice', { dependency: this.dependency }, { method: label }));
  }
}
