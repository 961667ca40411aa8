import type { Replica, View } from '../view.js';
import { find, fromTemplate, reuse, setChildren, setText } from './dom.js';
import { counted, formatRate, formatTime } from './format.js';

interface Choice {
  /** Empty for the whole fleet. */
  readonly id: string;
  readonly name: string;
  readonly summary: string;
  readonly isTroubled: boolean;
}

/** Says whose figures these are, and lets the reader choose between the fleet and each replica. */
export class Replicas {
  private readonly buttons = new Map<string, HTMLElement>();

  constructor(private readonly onChoose: (id: string) => void) {}

  update(view: View, wanted: string): void {
    const { scope, replicas } = view;
    const chosen = scope === 'replica' ? wanted : '';
    setText(find('#scope'), scopeOf(view, wanted));
    const rate = replicas.reduce((sum, one) => sum + (one.silentSince ? 0 : one.rate), 0);
    const whole = { id: '', name: 'All replicas', summary: `${formatRate(rate)} calls / s`, isTroubled: false };
    const choices = replicas.length > 1 ? [whole, ...replicas.map(choiceOf)] : [];
    const buttons = reuse(
      this.buttons,
      choices,
      ({ id }) => id,
      ({ id }) => this.create(id),
    );
    choices.forEach(({ id, name, summary, isTroubled }, index) => {
      const button = buttons[index]!;
      button.ariaPressed = String(id === chosen);
      button.classList.toggle('troubled', isTroubled);
      setText(find('bdi', button), name);
      setText(find('small', button), summary);
    });
    setChildren(find('#replicas'), buttons);
    find('#replicas').hidden = choices.length === 0;
  }

  private create(id: string): HTMLElement {
    const button = fromTemplate('replica');
    button.addEventListener('click', () => this.onChoose(id));
    return button;
  }
}

function choiceOf({ id, name, troubled, rate, isShedding, silentSince }: Replica): Choice {
  const figures = [`${formatRate(rate)} calls / s`, troubled > 0 && `${troubled} in trouble`, isShedding && 'shedding'];
  const summary = silentSince ? `silent since ${formatTime(silentSince)}` : figures.filter(Boolean).join(' · ');
  return { id, name, summary, isTroubled: troubled > 0 || isShedding || silentSince !== undefined };
}

function scopeOf({ scope, instance, replicas, isFull }: View, wanted: string): string {
  if (scope === 'process' || scope === 'cut-off') return `One process only: ${instance.name}`;
  if (scope === 'replica') return `One replica: ${replicas.find(({ id }) => id === wanted)?.name}`;
  const live = replicas.filter(({ silentSince }) => !silentSince).length;
  return [
    `The fleet: ${counted(live, 'replica')}.`,
    replicas.length === 1 && 'Any others join within seconds.',
    isFull && 'Any further ones are not counted.',
    wanted && 'The one that you chose is not reporting.',
  ]
    .filter(Boolean)
    .join(' ');
}
