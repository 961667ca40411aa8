const POLL_MS = 500;
const UNREACHABLE = 'The shop is not answering. Start it with “npm start”, and this page will carry on.';

const byId = (id) => document.getElementById(id);
const services = new Map();
const charted = new Set();
let isTrafficOn = false;
let isSaleOn = false;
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
  const view = await ask('switches').catch(() => undefined);
  // A poll that was overtaken by a click would undo it on screen.
  if (request !== latestRequest) return;
  setText(byId('problem'), view ? '' : UNREACHABLE);
  if (view) render(view);
}

function render({ traffic, sale, modes }) {
  isTrafficOn = traffic;
  isSaleOn = sale;
  setText(byId('sale'), sale ? 'End the sale' : 'Start a flash sale');
  setText(byId('traffic'), traffic ? 'Stop traffic' : 'Start traffic');
  for (const [name, mode] of Object.entries(modes)) {
    const section = services.get(name) ?? addService(name);
    showCharts(name);
    for (const button of section.querySelectorAll('button')) {
      button.ariaPressed = String(button.value === mode);
      if (button.value === mode) setText(section.querySelector('.hint'), button.dataset.hint);
    }
  }
}

function addService(name) {
  const section = byId('service').content.firstElementChild.cloneNode(true);
  section.ariaLabel = name;
  setText(section.querySelector('h2'), name);
  section.querySelector('.modes').ariaLabel = `Break or heal ${name}`;
  for (const button of section.querySelectorAll('button')) {
    button.addEventListener('click', () => command(`services/${name}/${button.value}`));
  }
  services.set(name, section);
  return document.querySelector('header').appendChild(section);
}

/** Opens a service's row of the dashboard, once, so that the reader may close it. */
function showCharts(name) {
  const row = document.querySelector('iframe').contentDocument?.querySelector(`details[aria-label="${name}"]`);
  if (!row || charted.has(name)) return;
  charted.add(name);
  row.open = true;
}

/** Writes only a change, since a screen reader announces every write to a live region. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

byId('traffic').addEventListener('click', () => command(isTrafficOn ? 'traffic/off' : 'traffic/on'));
byId('sale').addEventListener('click', () => command(isSaleOn ? 'sale/off' : 'sale/on'));
poll();
