import type { Report } from '../report.js';
import type { Replica } from '../view.js';
import type { PeerReport } from './peers.js';

/** A replica posts each second, so one that has not for this long is dead, frozen or cut off. */
const SILENT_MS = 5000;

export interface Member {
  readonly report: Report;
  readonly silentSince: number | undefined;
}

/** In an order that does not depend on who answers. Containers may share a host name and a process id. */
export function membersOf(own: Report, peers: PeerReport[], now: number): Member[] {
  const all = [{ report: own, postedAt: now }, ...peers];
  return all
    .map(({ report, postedAt }) => {
      const { id, name } = report.instance;
      const hasNamesake = all.some(({ report: { instance } }) => instance.name === name && instance.id !== id);
      return {
        report: hasNamesake ? { ...report, instance: { ...report.instance, name: `${name} (${id})` } } : report,
        silentSince: now - postedAt > SILENT_MS ? postedAt : undefined,
      };
    })
    .sort((a, b) => a.report.instance.name.localeCompare(b.report.instance.name, 'en', { numeric: true }));
}

export function replicaOf({ report: { instance, troubled, rate, shedding }, silentSince }: Member): Replica {
  return { ...instance, troubled, rate, isShedding: shedding?.observed === false, silentSince };
}
