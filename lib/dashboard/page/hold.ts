import { find } from './dom.js';

/** Knows which row the reader is at, by pointer or by keyboard, and keeps it where it is. */
export class Hold {
  private pointed: Element | null = null;

  constructor(
    private readonly rows: HTMLElement,
    onRelease: () => void,
  ) {
    rows.addEventListener('pointerover', ({ target }) => (this.pointed = (target as Element).closest('.row')));
    rows.addEventListener('pointerleave', () => {
      this.pointed = null;
      onRelease();
    });
  }

  /** The focus that a click leaves behind does not count, or the list would stay as it is for good. */
  get row(): Element | undefined {
    const pointed = this.pointed?.isConnected ? this.pointed : undefined;
    return pointed ?? this.rows.querySelector('.row:has(:focus-visible)') ?? undefined;
  }

  /** Rows above it grow and shrink, so it scrolls by as much as the change has moved the row. */
  keepInPlace(change: () => void): void {
    const { row } = this;
    const top = row?.getBoundingClientRect().top ?? 0;
    change();
    if (!row?.isConnected) return;
    for (const scroller of [find('.scroller'), document.documentElement]) {
      scroller.scrollTop += row.getBoundingClientRect().top - top;
    }
  }
}
