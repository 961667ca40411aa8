import type { TopLevelSpec } from 'vega-lite';
import { COLORS } from '../support/chart-style.js';
import type { Case } from './cases.js';
import type { Result } from './run.js';

const MEASURES = ['Served, of capacity', 'Critical requests served'];

/** A row for each kind of overload, and a column for each contender. */
export function shedChart(rows: readonly (Case & Result)[]): TopLevelSpec {
  const values = rows.flatMap(({ title, contender, goodput, critical }) =>
    [goodput, critical].map((share, index) => ({ title, contender, measure: MEASURES[index], share })),
  );
  return {
    title: {
      text: 'A Nest server at two and four times its capacity',
      subtitle: 'More is better. One request in ten is critical.',
    },
    data: { values },
    facet: { column: { field: 'contender', sort: [...new Set(rows.map(({ contender }) => contender))] } },
    spec: {
      width: 120,
      height: { step: 10 },
      mark: 'bar',
      encoding: {
        y: { field: 'title', sort: null, axis: { title: null, ticks: false, labelLimit: 0, labelFontSize: 12 } },
        yOffset: { field: 'measure', sort: MEASURES },
        x: {
          field: 'share',
          type: 'quantitative',
          scale: { domain: [0, 1], clamp: true },
          axis: { title: null, format: '%', tickCount: 2 },
        },
        color: { field: 'measure', sort: MEASURES, scale: { domain: MEASURES, range: [COLORS.good, COLORS.load] } },
      },
    },
  };
}
