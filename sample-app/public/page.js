import { fromTemplate, setBadge, setText } from './dom.js';
import { addServiceCard } from './service-card.js';

const POLL_MS = 500;
const UNREACHABLE = 'The shop is not answering. Start it with “npm start”, and this page will carry on.';

const byId = (id) => document.getElementById(id);
const cards = new Map();
let isTrafficOn = false;
let latestRequest = 0;

async function ask(path, method = 'GET') {
  const response = await fetch(path, { method, signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

async function command(path) {
  await ask(path, 'PUT').then(refresh, () => setText(byId('problem'), UNREACHABLE));
}

async function refresh() {
  const request = ++latestRequest;
  const view = await ask('live').catch(() => undefined);
  // A poll that was overtaken by a click would undo it on screen.
  if (request !== latestRequest) return;
  setText(byId('problem'), view ? '' : UNREACHABLE);
  setBadge(byId('health'), view?.health ?? 'unknown');
  if (view) render(view);
}

function render(view) {
  isTrafficOn = view.traffic;
  setText(byId('traffic'), isTrafficOn ? 'Stop traffic' : 'Start traffic');
  for (const service of view.services) {
    const { name } = service;
    const setMode = (mode) => command(`services/${name}/${mode}`);
    if (!cards.has(name)) cards.set(name, addServiceCard(byId('services'), name, setMode));
    cards.get(name)(service, view);
  }
  renderJournal(view.journal);
}

function renderJournal(entries) {
  const list = byId('journal');
  byId('quiet').hidden = entries.length > 0;
  list.hidden = entries.length === 0;
  while (list.children.length > entries.length) list.lastElementChild.remove();
  for (const [index, { at, dependency, type, text, count }] of entries.entries()) {
    const row = list.children[index] ?? list.appendChild(fromTemplate('entry'));
    row.dataset.type = type;
    const cells = [new Date(at).toLocaleTimeString('en-GB'), dependency, text, count > 1 ? `× ${count}` : ''];
    cells.forEach((cell, column) => setText(row.children[column], cell));
  }
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

byId('traffic').addEventListener('click', () => command(isTrafficOn ? 'traffic/off' : 'traffic/on'));
poll();
