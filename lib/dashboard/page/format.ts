import type { Since } from '../view.js';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });

export const NOTHING = '–';

export const formatCount = (count: number): string => compact.format(count);

export const formatRate = (rate: number): string => (rate < 100 ? rough : compact).format(rate);

export function formatMs(ms: number | undefined): string {
  if (ms === undefined) return NOTHING;
  return ms < 995 ? `${rough.format(ms)} ms` : `${rough.format(ms / 1000)} s`;
}

/** It says neither 0% nor 100% unless that is so. */
export function formatShare(share: number): string {
  if (share < 0.001) return '<0.1%';
  return `${share < 1 ? rough.format(Math.min(99, share * 100)) : 100}%`;
}

const clock = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const day = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short' });

/** In the browser's time zone, with the day unless it is today. */
export function formatTime(at: number): string {
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return isToday ? formatClock(at) : `${day.format(at)}, ${formatClock(at)}`;
}

export const formatClock = (at: number): string => clock.format(at);

/** `now` is the server's, since the browser's clock may be wrong. */
export function formatSince({ at, orEarlier }: Since, now: number): string {
  if (orEarlier) return `${formatTime(at)} or earlier`;
  const seconds = Math.max(0, Math.round((now - at) / 1000));
  const [count, unit] = seconds < 120 ? [seconds, 's'] : seconds < 7200 ? [seconds / 60, 'min'] : [seconds / 3600, 'h'];
  return `${formatTime(at)} (${Math.round(count)} ${unit})`;
}

export const counted = (count: number, one: string, many = `${one}s`): string => `${count} ${count === 1 ? one : many}`;
