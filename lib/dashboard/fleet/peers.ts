import type { Unsubscribable } from 'rxjs';
import { detached } from '../../context/call-context.js';
import type { PostedReport, ReportBoard } from '../../store/report-board.js';
import { queryOf } from '../query.js';
import type { Reporter } from '../reading/reporter.js';
import type { Report } from '../report.js';
import { FRAME_MS, type Query } from '../view.js';
import { decodeReport, encodeQuestion, encodeReport } from './wire.js';

/** A poll waits no longer for the board, so that the page keeps up while Redis hangs. */
const PATIENCE_MS = 300;
const EVERYTHING: Query = { filter: '', open: [] };

export interface PeerReport {
  readonly report: Report;
  /** By this process's calendar. */
  readonly postedAt: number;
}

/** Reads the other replicas' reports for a poll, and posts this one's each second while anyone asks. */
export class Peers {
  /** `undefined` while the board cannot be read. */
  private heard: PeerReport[] | undefined = undefined;
  private asking: Promise<void> | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private isStopped = false;
  private readonly listening: Unsubscribable;

  constructor(
    private readonly board: ReportBoard,
    private readonly reporter: Reporter,
  ) {
    this.listening = board.whenWatched(() => this.startPosting());
  }

  /** They answer a new query in their next reports. */
  async ask(query: Query): Promise<PeerReport[] | undefined> {
    if (this.isStopped) return undefined;
    this.asking ??= this.read(query).finally(() => (this.asking = undefined));
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([this.asking, new Promise((resolve) => (timer = setTimeout(resolve, PATIENCE_MS)))]);
    clearTimeout(timer);
    return this.heard;
  }

  /** A replica that leaves must not be listed as silent. The shutdown does not wait for that. */
  stop(): void {
    this.isStopped = true;
    this.listening.unsubscribe();
    if (this.timer) this.board.post(this.reporter.instance.id, '').catch(() => undefined);
    clearTimeout(this.timer);
  }

  private async read(query: Query): Promise<void> {
    try {
      const posted = await this.board.ask(this.reporter.instance.id, encodeQuestion(query));
      this.heard = posted.flatMap((one) => peerReportOf(one) ?? []);
      this.startPosting();
    } catch {
      // The page says so, and the exchange of circuits logs it.
      this.heard = undefined;
    }
  }

  private startPosting(): void {
    if (!this.timer) this.postIn(0, []);
  }

  private postIn(ms: number, asked: Query[]): void {
    if (!this.isStopped) this.timer = detached(() => setTimeout(() => void this.post(asked), ms).unref());
  }

  private async post(asked: Query[]): Promise<void> {
    const queries = [EVERYTHING, ...asked];
    try {
      const text = encodeReport(this.reporter.report(queries), queries);
      const questions = await this.board.post(this.reporter.instance.id, text);
      const next = questions.map((question) => queryOf(new URLSearchParams(question)));
      if (next.length > 0) this.postIn(FRAME_MS, next);
      else this.timer = undefined;
    } catch {
      // It starts again when the board next says that it is watched, but no sooner than it would have posted.
      if (!this.isStopped) this.timer = setTimeout(() => (this.timer = undefined), FRAME_MS).unref();
    }
  }
}

function peerReportOf({ text, ageMs }: PostedReport): PeerReport | undefined {
  const report = decodeReport(text);
  return report && { report, postedAt: Date.now() - ageMs };
}
