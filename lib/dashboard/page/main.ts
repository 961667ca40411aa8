import { MAX_FILTER_LENGTH, type View } from '../view.js';
import { CoverageView } from './coverage.js';
import { find, setBadge, setText } from './dom.js';
import { showEvents } from './events.js';
import { List } from './list.js';
import { Notices } from './notices.js';
import { showOverloads } from './overloads.js';
import { Poller } from './poller.js';
import { Replicas } from './replicas.js';
import { fetchView } from './server.js';

// The reader's choices are kept after the address's `#`, which survives a reload and is sent to no server.
const saved = new URLSearchParams(location.hash.slice(1));
const filter = Object.assign(find<HTMLInputElement>('#filter'), {
  maxLength: MAX_FILTER_LENGTH,
  value: saved.get('filter') ?? '',
});
let replica = saved.get('replica') ?? '';

const poller = new Poller(poll);
const list = new List(() => poller.soon());
const notices = new Notices();
const replicas = new Replicas((id) => {
  replica = id;
  onChoice();
});

function choices(): string {
  return new URLSearchParams(Object.entries({ filter: filter.value, replica }).filter(([, value]) => value)).toString();
}

function onChoice(): void {
  poller.soon();
  history.replaceState(null, '', `#${choices()}`);
}

async function poll(): Promise<boolean> {
  const [question, wanted] = [choices(), replica];
  const view = await fetchView({ filter: filter.value, open: list.open }, wanted);
  const isLost = typeof view === 'string';
  document.body.classList.toggle('stale', isLost);
  list.hold.keepInPlace(() => (isLost ? showLoss(view) : show(view, question, wanted)));
  return !isLost;
}

function show(view: View, question: string, wanted: string): void {
  const troubles = view.troubled + view.overloads.filter(({ observed }) => !observed).length;
  document.title = troubles > 0 ? `(${troubles}) Breakwater` : 'Breakwater';
  setText(find('#problem'), notices.on(view));
  setBadge(find('#health'), view.health);
  replicas.update(view, wanted);
  showOverloads(view);
  list.update(view, question);
  showEvents(view.events);
}

function showLoss(reason: string): void {
  setText(find('#problem'), notices.onLoss(reason));
  setBadge(find('#health'), 'unknown');
  document.title = '(?) Breakwater';
}

filter.addEventListener('input', onChoice);
find('#skip').addEventListener('click', () => find('#events-title').focus());
find('#rows').addEventListener('keydown', ({ key }) => key === 'Escape' && filter.focus());
document.addEventListener('visibilitychange', () => document.hidden || poller.soon());
const coverage = new CoverageView();
void poller.now().then(() => coverage.load());
