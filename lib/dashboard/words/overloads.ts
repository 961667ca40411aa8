import { PRIORITIES } from '../../core/priority.js';
import { sumOf } from '../counts.js';
import type { Report } from '../report.js';
import type { Overload } from '../view.js';
import { figure, listed } from './phrases.js';

/** One for the replicas that shed, and one for those that would. */
export function overloadsOf(reports: Report[]): Overload[] {
  return [false, true].flatMap((observed) => {
    const found = reports.flatMap(({ shedding, instance }) =>
      shedding?.observed === observed ? { ...shedding, name: instance.name } : [],
    );
    if (found.length === 0) return [];
    const counts = PRIORITIES.map((priority) => `${figure(sumOf(found, ({ shed }) => shed[priority]))} ${priority}`);
    const queued = figure(sumOf(found, (one) => one.queued));
    const where =
      reports.length > 1
        ? ` On ${found.length} of ${reports.length} replicas: ${listed(found.map(({ name }) => name))}.`
        : '';
    const text = observed
      ? `Would have shed ${counts.join(', ')}, and queued ${queued}. All were let in.`
      : `Shed ${counts.join(', ')}. ${queued} queued.`;
    return { observed, since: Math.min(...found.map(({ since }) => since)), text: text + where };
  });
}
