import type { Report } from '../report.js';
import type { Entry } from '../view.js';

/** Like runs on different replicas share a line if they come this close. */
const NEAR_MS = 10_000;

/** Newest first. Each says where it happened, if there is more than one replica. */
export function mergeEvents(reports: Report[]): Entry[] {
  if (reports.length === 1) return reports[0]!.events;
  const byWords = new Map<string, { entry: Entry; from: Set<Report> }[]>();
  for (const report of reports) {
    for (const entry of report.events) {
      const words = JSON.stringify([entry.dependency, entry.key, entry.text]);
      const lines = byWords.get(words) ?? byWords.set(words, []).get(words)!;
      const line = lines.find((other) => !other.from.has(report) && areNear(other.entry, entry));
      if (line) line.entry = join(line.entry, entry, line.from.add(report).size);
      else lines.push({ entry: { ...entry, where: report.instance.name }, from: new Set([report]) });
    }
  }
  return [...byWords.values()].flatMap((lines) => lines.map(({ entry }) => entry)).sort((a, b) => b.at - a.at);
}

const areNear = (a: Entry, b: Entry): boolean => a.at <= b.lastAt + NEAR_MS && b.at <= a.lastAt + NEAR_MS;

function join(a: Entry, b: Entry, replicas: number): Entry {
  return {
    ...a,
    at: Math.min(a.at, b.at),
    lastAt: Math.max(a.lastAt, b.lastAt),
    count: a.count + b.count,
    isOngoing: a.isOngoing || b.isOngoing,
    where: `${replicas} replicas`,
  };
}
