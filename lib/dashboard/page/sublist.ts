import type { Line } from '../view.js';
import { make, reuse, setChildren } from './dom.js';
import { LineView } from './line.js';

/** The lines under a row: its keys, or its replicas. */
export class Sublist {
  readonly element: HTMLElement;
  private readonly lines = new Map<string, LineView>();

  constructor(className: string, label: string) {
    this.element = Object.assign(make('div', `sublist ${className}`), { role: 'list', ariaLabel: label });
  }

  /** While it `isHeld`, the lines that it has keep their order. */
  update(given: Line[], now: number, isHeld: boolean): void {
    const places = [...this.element.children];
    const views = reuse(
      this.lines,
      given,
      ({ name }) => name,
      () => new LineView(),
    );
    views.forEach((view, index) => view.update(given[index]!, now));
    const elements = views.map(({ element }) => Object.assign(element, { role: 'listitem' }));
    const placeOf = (element: Element): number => (places.includes(element) ? places.indexOf(element) : places.length);
    setChildren(this.element, isHeld ? elements.sort((a, b) => placeOf(a) - placeOf(b)) : elements);
    this.element.hidden = given.length === 0;
  }
}
