import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { MAX_REPORT_LENGTH } from '../../store/report-board.js';
import { FORMAT, type Report } from '../report.js';
import { isFound } from '../select.js';
import { MAX_ROWS, type Query } from '../view.js';

// Reports and questions as text for the board.

const MAX_INFLATED_BYTES = 8 * 1024 * 1024;

/** It has the worst rows for each query, and fewer of them if it would be too long. Empty if even none fit. */
export function encodeReport(report: Report, queries: readonly Query[]): string {
  const found = queries.map(({ filter }) => report.dependencies.filter((one) => isFound(one, filter)));
  for (let rows = MAX_ROWS; rows > 0; rows = Math.floor(rows / 2)) {
    const dependencies = [...new Set(found.flatMap((list) => list.slice(0, rows)))];
    const json = JSON.stringify({ ...report, dependencies, events: report.events.slice(0, rows) });
    const text = deflateRawSync(json, { level: 1 }).toString('base64');
    if (text.length <= MAX_REPORT_LENGTH) return text;
  }
  return '';
}

/** `undefined` for that of another version. */
export function decodeReport(text: string): Report | undefined {
  try {
    const json = inflateRawSync(Buffer.from(text, 'base64'), { maxOutputLength: MAX_INFLATED_BYTES });
    const report = JSON.parse(json.toString()) as Report;
    return report.format === FORMAT ? report : undefined;
  } catch {
    return undefined;
  }
}

export function encodeQuestion({ filter, open }: Query): string {
  return new URLSearchParams([['filter', filter], ...open.map((name): [string, string] => ['open', name])]).toString();
}
