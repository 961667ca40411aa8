import { MAX_REPORTS } from '../store/report-board.js';
import { mergeEvents } from './fleet/merge-events.js';
import { mergeDependencies } from './fleet/merge.js';
import type { PeerReport } from './fleet/peers.js';
import { membersOf, replicaOf } from './fleet/roster.js';
import type { Report } from './report.js';
import { isFound, pickEvents } from './select.js';
import { levelOf, worstFirst } from './trouble.js';
import { type Health, type Level, MAX_ROWS, type Query, type View } from './view.js';
import { overloadsOf } from './words/overloads.js';
import { rowOf } from './words/row.js';

const WORST_FIRST: Health[] = ['down', 'degraded', 'up'];

/** The other replicas' reports, or why there are none. */
export type Others = PeerReport[] | 'process' | 'cut-off';

/** The answer to a poll: of the replica with this id if it is there, and otherwise of all together. */
export function composeView(own: Report, others: Others, query: Query, replica: string): View {
  const now = Date.now();
  const isFleet = typeof others !== 'string';
  const members = membersOf(own, isFleet ? others : [], now);
  const live = members.filter(({ silentSince }) => silentSince === undefined).map(({ report }) => report);
  const chosen = live.find(({ instance }) => instance.id === replica);
  const reports = chosen ? [chosen] : live;

  const all = mergeDependencies(reports).sort(worstFirst);
  const found = all.filter((dependency) => isFound(dependency, query.filter));
  const countOf = (level: Level): number => all.filter(({ score }) => levelOf(score) === level).length;
  // Another replica's report may list only the worst of its dependencies.
  const total = Math.max(all.length, ...reports.map((report) => report.total));
  return {
    now,
    instance: own.instance,
    scope: !isFleet ? others : chosen ? 'replica' : 'fleet',
    replicas: isFleet ? members.map(replicaOf) : [],
    isFull: members.length >= MAX_REPORTS,
    health: WORST_FIRST.find((health) => reports.some((report) => report.health === health)) ?? 'up',
    overloads: overloadsOf(reports),
    total,
    troubled: Math.max(countOf('trouble'), ...reports.map(({ troubled }) => troubled)),
    wouldBeTroubled: countOf('would'),
    matching: query.filter ? found.length : total,
    rows: found.slice(0, MAX_ROWS).map((dependency) => rowOf(dependency, query, now)),
    events: pickEvents(mergeEvents(reports), query.filter),
  };
}
