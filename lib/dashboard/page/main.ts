import { FRAME_MS, type View } from '../view.js';
import { find, setBadge, setText } from './dom.js';
import { showEvents, timeOf } from './events.js';
import { List } from './list.js';
import { fetchView } from './server.js';

/** Longer than Node keeps an idle connection, so that failing polls cannot keep a closing server open. */
const RETRY_MS = 7000;
/** A hidden tab polls only to keep the server recording. */
const HIDDEN_MS = 60_000;
const TYPING_MS = 150;
const POLLS_COMPARED = 10;

const filter = find<HTMLInputElement>('#filter');
const list = new List(() => pollIn(0));
const instances: string[] = [];
let timer: number | undefined;
let turn = 0;
let updatedAt: number | undefined;

/** Replaces the poll that is due or under way, whose answer would be to an older question. */
function pollIn(ms: number): void {
  clearTimeout(timer);
  const mine = ++turn;
  timer = setTimeout(async () => {
    const view = await fetchView({ filter: filter.value, open: list.open });
    if (mine !== turn) return;
    const isLost = typeof view === 'string';
    pollIn(document.hidden ? HIDDEN_MS : isLost ? RETRY_MS : FRAME_MS);
    document.body.classList.toggle('stale', isLost);
    if (isLost) showLoss(view);
    else show(view);
  }, ms);
}

function show(view: View): void {
  updatedAt = Date.now();
  instances.push(view.instance);
  if (instances.length > POLLS_COMPARED) instances.shift();
  const mixed =
    'More than one process has answered, each with its own figures. To watch one replica, open it directly.';
  setText(find('#problem'), new Set(instances).size > 1 ? mixed : '');
  setText(find('#instance'), view.instance);
  setBadge(find('#health'), view.health);
  document.title = view.troubled > 0 ? `(${view.troubled}) Breakwater` : 'Breakwater';
  list.update(view);
  showEvents(view.events);
}

function showLoss(reason: string): void {
  const age = updatedAt === undefined ? '' : ` What you see is from ${timeOf(updatedAt)}.`;
  setText(find('#problem'), `${reason}${age} This page keeps trying.`);
  setBadge(find('#health'), 'unknown');
  document.title = '(?) Breakwater';
}

filter.addEventListener('input', () => pollIn(TYPING_MS));
document.addEventListener('visibilitychange', () => document.hidden || pollIn(0));
pollIn(0);
