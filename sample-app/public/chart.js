import { fromTemplate, setText } from './dom.js';

const SVG = 'http://www.w3.org/2000/svg';

/**
 * Stacked columns, one for each frame, with lines over them. The legend gives each series' latest value.
 * Its elements are made once, so a page left open does not grow. Gives the function that redraws it.
 */
export function addChart(parent, { id, title, series, top, isRate = false, showsValues = true }) {
  const figure = parent.appendChild(fromTemplate('chart'));
  figure.className = id;
  setText(figure.querySelector('h3'), title);
  const svg = figure.querySelector('svg');
  const drawn = series.map((one) => addSeries(figure, one));

  return (frames, { maxFrames, frameMs }) => {
    const firstX = maxFrames - frames.length;
    let floor = frames.map(() => 0);
    let highest = 0;
    for (const { value, isLine, path, reading } of drawn) {
      const values = isRate ? perSecond(frames.map(value), frameMs) : frames.map(value);
      const heights = isLine ? values : values.map((each, index) => each + floor[index]);
      path.setAttribute('d', isLine ? line(firstX, heights) : band(firstX, floor, heights));
      if (showsValues) setText(reading, Math.floor(values.at(-1)));
      if (!isLine) floor = heights;
      highest = Math.max(highest, ...heights);
    }
    const scale = top(highest);
    svg.setAttribute('viewBox', `0 ${-scale} ${maxFrames} ${scale}`);
    if (showsValues) setText(figure.querySelector('.scale'), scale);
  };
}

function addSeries(figure, series) {
  const key = figure.querySelector('ul').appendChild(fromTemplate('key'));
  const path = figure.querySelector('svg').appendChild(document.createElementNS(SVG, 'path'));
  setText(key.querySelector('span'), series.label);
  for (const element of [key, path]) element.setAttribute('class', `${series.tone} ${series.isLine ? 'line' : 'fill'}`);
  return { ...series, path, reading: key.querySelector('b') };
}

/** Each count is averaged with the one before, which hides where a frame happened to end. */
const perSecond = (counts, frameMs) =>
  counts.map((count, index) => ((count + (counts[index - 1] ?? count)) / 2) * (1000 / frameMs));

// In SVG, y grows downward: a height is drawn as its negative.
const line = (firstX, heights) => `M${heights.map((height, index) => `${firstX + index + 0.5},${-height}`).join(' ')}`;

const steps = (firstX, heights) =>
  heights.flatMap((height, index) => [`${firstX + index},${-height}`, `${firstX + index + 1},${-height}`]);

const band = (firstX, floor, heights) =>
  `M${[...steps(firstX, heights), ...steps(firstX, floor).reverse()].join(' ')}Z`;
