const Z_95 = 1.96;

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const areaOf = ({ file }) => file.split('/')[1];

/** Wilson's score interval. */
function intervalOf(share, size) {
  const spread = Z_95 ** 2 / size;
  const margin = Math.sqrt(spread * share * (1 - share) + spread ** 2 / 4);
  return [-margin, margin].map((offset) => percent(Math.abs(share + spread / 2 + offset) / (1 + spread))).join(' to ');
}

export const scoreOf = (results) => results.filter(({ status }) => status === 'killed').length / results.length;

function rowOf(results, population) {
  const count = (wanted) => results.filter(({ status }) => status === wanted).length;
  return {
    mutants: population.length,
    tried: results.length,
    ...Object.fromEntries(['killed', 'survived', 'outlasted', 'uncovered'].map((status) => [status, count(status)])),
    score: percent(scoreOf(results)),
    ...(results.length < population.length && { '95% interval': intervalOf(scoreOf(results), results.length) }),
  };
}

export function printScores(results, population) {
  const rows = [...new Set(results.map(areaOf))].sort().map((area) => {
    const within = (mutant) => areaOf(mutant) === area;
    return [area, rowOf(results.filter(within), population.filter(within))];
  });
  console.table({ ...Object.fromEntries(rows), all: rowOf(results, population) });
}
