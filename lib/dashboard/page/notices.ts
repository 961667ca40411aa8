import type { View } from '../view.js';
import { formatTime } from './format.js';

const MIXED_MS = 10_000;
const RESTARTED_MS = 60_000;
const MIXED = 'More than one process has answered, each with its own figures. To watch one replica, open it directly.';
const CUT_OFF = 'Redis is not answering, so the other replicas are missing. What you see is this process alone.';

/** Works out, from who answers the polls, what the reader must know before trusting the figures. */
export class Notices {
  private last: View | undefined = undefined;
  private mixedAt = -Infinity;
  private restart: { readonly of: string; readonly at: number } | undefined = undefined;

  on(view: View): string {
    const { last } = this;
    const { instance, now, scope, replicas } = view;
    this.last = view;
    if (last && last.instance.id !== instance.id) {
      // One that was up beside the last is another replica.
      const isNew = instance.startedAt >= last.now;
      this.restart = isNew ? { of: last.instance.id, at: instance.startedAt } : undefined;
      if (!isNew) this.mixedAt = now;
    }
    const { restart } = this;
    const isStillUp = replicas.some(({ id, silentSince }) => id === restart?.of && !silentSince);
    const isAlone = scope === 'process' || scope === 'cut-off';
    return [
      restart &&
        !isStillUp &&
        now - restart.at < RESTARTED_MS &&
        `Restarted at ${formatTime(restart.at)}. The figures began again.`,
      scope === 'cut-off' && CUT_OFF,
      isAlone && now - this.mixedAt < MIXED_MS && MIXED,
    ]
      .filter(Boolean)
      .join(' ');
  }

  /** For a poll that failed. */
  onLoss(reason: string): string {
    const age = this.last ? ` What you see is from ${formatTime(this.last.now)}.` : '';
    return `${reason}${age} This page keeps trying.`;
  }
}
