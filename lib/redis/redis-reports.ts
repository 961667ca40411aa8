import type { Unsubscribable } from 'rxjs';
import type { PostedReport, ReportBoard } from '../store/report-board.js';
import type { Connection } from './connection.js';
import { ASK, type AskReply, POST } from './reports.lua.js';

/** Its keys have the circuits' hash tag, so that their exchange can see a question, and no replica has to poll for one. */
export class RedisReports implements ReportBoard {
  private readonly keys: string[];
  private readonly listeners = new Set<() => void>();

  constructor(
    private readonly connection: Connection,
    prefix: string,
  ) {
    this.keys = ['questions', 'replicas', 'reports'].map((part) => `${prefix}:{circuits}:v1:dashboard:${part}`);
  }

  /** The key that exists while anyone is asking, or none in an application with no dashboard. */
  get watchKeys(): string[] {
    return this.listeners.size > 0 ? this.keys.slice(0, 1) : [];
  }

  onWatched(): void {
    for (const listener of this.listeners) listener();
  }

  whenWatched(listener: () => void): Unsubscribable {
    this.listeners.add(listener);
    return { unsubscribe: () => void this.listeners.delete(listener) };
  }

  async ask(asker: string, question: string): Promise<PostedReport[]> {
    const { result } = await this.connection.run<AskReply>(ASK, this.keys, [asker, question]);
    return result.map(([replica, ageMs, text]) => ({ replica, ageMs: Number(ageMs), text }));
  }

  async post(replica: string, text: string): Promise<string[]> {
    return (await this.connection.run<string[]>(POST, this.keys, [replica, text])).result;
  }
}
