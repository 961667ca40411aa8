// Paths with a column for each frame, the latest at the right edge. In SVG y grows downward, so heights are negated.
import { MAX_FRAMES } from '../view.js';

/** A height of `undefined` leaves a gap. */
export function line(heights: (number | undefined)[]): string {
  const firstX = MAX_FRAMES - heights.length;
  const step = (height: number | undefined, index: number): string => {
    if (height === undefined) return '';
    const x = firstX + index;
    return `${heights[index - 1] === undefined ? 'M' : 'L'}${x + 0.2},${-height}H${x + 0.8}`;
  };
  return heights.map(step).join('');
}

/** A shape for each run of columns that have any height, since an outline would be drawn around those with none too. */
export function band(floor: number[], heights: number[], columns = MAX_FRAMES): string {
  const firstX = columns - heights.length;
  const runs: number[][] = [];
  for (const [index, height] of heights.entries()) {
    if (height === floor[index]) continue;
    if (runs.at(-1)?.at(-1) === index - 1) runs.at(-1)!.push(index);
    else runs.push([index]);
  }
  const steps = (run: number[], levels: number[]): string[] =>
    run.flatMap((index) => [firstX + index, firstX + index + 1].map((x) => `${x},${-levels[index]!}`));
  return runs.map((run) => `M${[...steps(run, heights), ...steps(run, floor).reverse()].join(' ')}Z`).join('');
}

export function setTop(svg: SVGElement, top: number, columns = MAX_FRAMES): void {
  svg.setAttribute('viewBox', `0 ${-top} ${columns} ${top}`);
}
