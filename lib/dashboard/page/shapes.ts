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

export function band(floor: number[], heights: number[]): string {
  const firstX = MAX_FRAMES - heights.length;
  const steps = (levels: number[]): string[] =>
    levels.flatMap((level, index) => [`${firstX + index},${-level}`, `${firstX + index + 1},${-level}`]);
  return heights.length === 0 ? '' : `M${[...steps(heights), ...steps(floor).reverse()].join(' ')}Z`;
}

export function setTop(svg: SVGElement, top: number): void {
  svg.setAttribute('viewBox', `0 ${-top} ${MAX_FRAMES} ${top}`);
}
