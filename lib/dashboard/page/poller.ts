import { FRAME_MS } from '../view.js';

/** Longer than Node keeps an idle connection, so that failing polls cannot keep a closing server open. */
const RETRY_MS = 7000;
/** A hidden tab polls only to keep the server recording. */
const HIDDEN_MS = 60_000;
const SOON_MS = 150;

/** One poll at a time, and each runs to its end, so that no amount of typing can put off the news of a freeze. */
export class Poller {
  private timer: number | undefined = undefined;
  private isPolling = false;
  private isWanted = false;

  /** `poll` says whether it was answered. */
  constructor(private readonly poll: () => Promise<boolean>) {}

  /** The question has changed. */
  soon(): void {
    if (!this.isWanted && !this.isPolling) this.pollIn(SOON_MS);
    this.isWanted = true;
  }

  async now(): Promise<void> {
    this.isPolling = true;
    this.isWanted = false;
    let isAnswered = false;
    try {
      isAnswered = await this.poll();
    } finally {
      this.isPolling = false;
      this.pollIn(this.isWanted ? SOON_MS : document.hidden ? HIDDEN_MS : isAnswered ? FRAME_MS : RETRY_MS);
    }
  }

  private pollIn(ms: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.now(), ms);
  }
}
