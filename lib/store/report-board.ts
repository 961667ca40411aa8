import type { Unsubscribable } from 'rxjs';

/** The replicas whose reports a board holds. */
export const MAX_REPORTS = 50;
/** The characters of one report. */
export const MAX_REPORT_LENGTH = 128 * 1024;

export interface PostedReport {
  readonly replica: string;
  readonly ageMs: number;
  readonly text: string;
}

/** Where replicas tell the dashboard what they see. It holds nothing, and costs nothing, while no one asks. */
export interface ReportBoard {
  /** The listener is called again and again while anyone is asking. */
  whenWatched(listener: () => void): Unsubscribable;
  /** Puts up a question for a few seconds, and gives the reports of the other replicas. */
  ask(replica: string, question: string): Promise<PostedReport[]>;
  /** Replaces this replica's report, and gives the questions. With no text, or no question left, it withdraws it. */
  post(replica: string, text: string): Promise<string[]>;
}
