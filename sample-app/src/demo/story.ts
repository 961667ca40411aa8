import { setTimeout as sleep } from 'node:timers/promises';
import type { Sample } from '../sample.js';
import { countHitsThroughLayers } from './layers.js';
import type { Narrator } from './narrator.js';
import { inTurn, Stage } from './stage.js';

const RUSH = 30;
const MAX_RUSHES = 5;
const MAX_WAIT_MS = 20_000;

/** Plays every act against a sample that has just started. Rejects if one of them does not happen. */
export async function playStory(sample: Sample, narrator: Narrator): Promise<void> {
  const stage = new Stage(sample);
  for (const act of [blip, lostReply, hang, openCircuit, recovery, flashSale, reckoning, searchDies])
    await act(stage, narrator);
  await fiveLayers(narrator);
}

const count = (outcomes: string[], wanted: string): number => outcomes.filter((outcome) => outcome === wanted).length;

function reportAll(narrator: Narrator, label: string, outcomes: string[], wanted: string): void {
  const matches = count(outcomes, wanted);
  narrator.report(label, `${matches} of ${outcomes.length}`, matches === outcomes.length);
}

async function blip(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act('A blip: payments answers 503 to one request in three');
  await stage.setMode('payments', 'flaky');
  reportAll(narrator, 'checkouts paid', await inTurn(10, () => stage.checkout()), 'paid');
  const retries = stage.chargeRequests.filter((headers) => headers['x-request-attempt']).length;
  narrator.report('retries that absorbed it', retries, retries > 0);
}

async function lostReply(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act('A lost reply: payments makes the charge, then the connection drops');
  await stage.setMode('payments', 'healthy');
  const before = await stage.charges();
  await stage.setMode('payments', 'lossy');
  reportAll(narrator, 'checkouts paid', [await stage.checkout()], 'paid');
  for (const [index, headers] of stage.chargeRequests.entries()) {
    const { 'idempotency-key': key, 'x-request-timeout-ms': ms, 'x-request-attempt': attempt = '1' } = headers;
    narrator.report(
      `request ${index + 1} carried`,
      `attempt ${attempt}, ${ms} ms left, key ${key?.slice(0, 8)}…`,
      Number(attempt) === index + 1 && Number(ms) > 0 && key !== undefined,
    );
  }
  const requests = stage.chargeRequests.length;
  await stage.setMode('payments', 'healthy');
  const charges = (await stage.charges()) - before;
  narrator.report('charges made', `${charges} for ${requests} requests`, charges === 1 && requests > 1);
}

async function hang(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act(`Payments hangs, and customers arrive ${RUSH} at a time`);
  const { bulkhead, breaker } = stage.payments;
  await stage.setMode('payments', 'hung');
  const checkouts: string[] = [];
  const searches: string[] = [];
  for (let rush = 0; rush < MAX_RUSHES && breaker.state === 'closed'; rush++) {
    const waiting = Promise.all(Array.from({ length: RUSH }, () => stage.checkout()));
    const [paid, found] = await Promise.all([waiting, inTurn(10, () => stage.search())]);
    checkouts.push(...paid);
    searches.push(...found);
  }
  const refused = count(checkouts, 'BULKHEAD_FULL');
  narrator.report('most slots in use', `${stage.peakSlots} of ${bulkhead.limit}`, stage.peakSlots === bulkhead.limit);
  narrator.report('checkouts refused by the full bulkhead', `${refused} of ${checkouts.length}`, refused > 0);
  reportAll(narrator, 'searches answered live meanwhile', searches, 'live');
  narrator.report(
    'circuit',
    `${breaker.state} after ${stage.chargeRequests.length} requests`,
    breaker.state === 'open',
  );
}

async function openCircuit(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act('The circuit is open: payments is left alone, and the shop stays up');
  const before = stage.chargeRequests.length;
  const [{ status, body }, ...checkouts] = await Promise.all([
    stage.health(),
    ...Array.from({ length: 10 }, () => stage.checkout()),
  ]);
  reportAll(narrator, 'checkouts refused by the circuit', checkouts, 'CIRCUIT_OPEN');
  const requests = stage.chargeRequests.length - before;
  narrator.report('requests that reached payments', requests, requests === 0);
  const open = body.details.circuits.open.join(', ');
  narrator.report('/health', `${status} ${body.status}, open: ${open}`, status === 200 && open === 'payments');
  reportAll(narrator, 'searches answered live', await inTurn(10, () => stage.search()), 'live');
}

async function recovery(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act('Payments recovers');
  const { breaker } = stage.payments;
  await stage.setMode('payments', 'healthy');
  const giveUpAt = performance.now() + MAX_WAIT_MS;
  while (breaker.state === 'open' && performance.now() < giveUpAt) await sleep(50);
  narrator.report('circuit after its pause', breaker.state, breaker.state === 'half-open');
  // On Redis, checkouts are refused until the fleet gives this replica the turn to probe.
  while ((await stage.checkout()) === 'CIRCUIT_OPEN' && performance.now() < giveUpAt) await sleep(50);
  const probes = stage.chargeRequests.length;
  narrator.report('circuit', `${breaker.state} after ${probes} probe`, breaker.state === 'closed' && probes === 1);
  const { status, body } = await stage.health();
  narrator.report('/health', `${status} ${body.status}`, body.status === 'ok');
}

async function flashSale(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act('A flash sale brings twice the visitors that the shop can serve');
  const { crowd } = stage;
  crowd.start();
  const giveUpAt = performance.now() + MAX_WAIT_MS;
  while (crowd.visits.shed === 0 && performance.now() < giveUpAt) await sleep(50);
  const checkouts = await inTurn(10, () => stage.checkout());
  crowd.stop();
  const { served, shed } = crowd.visits;
  narrator.report('visits to the sale', `${served} served, ${shed} shed`, served > 0 && shed > 0);
  reportAll(narrator, 'checkouts paid meanwhile', checkouts, 'paid');
}

async function reckoning(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act('More replies are lost, and then every customer who was not confirmed sends the same order again');
  const { books } = stage;
  await stage.setMode('payments', 'lossy');
  await inTurn(RUSH, () => stage.checkout());
  await stage.setMode('payments', 'healthy');
  narrator.report('orders sent again', books.unconfirmed.size, books.unconfirmed.size > 0);
  const giveUpAt = performance.now() + MAX_WAIT_MS;
  for (const id of [...books.unconfirmed]) {
    while ((await stage.checkout(id)) !== 'paid' && performance.now() < giveUpAt) await sleep(50);
  }
  const [orders, rows, charges] = [books.accepted.size, await books.countRows(), await stage.charges()];
  narrator.report('orders accepted, since the start', orders, books.unconfirmed.size === 0);
  narrator.report(
    'rows in the database',
    `${rows.all}, ${rows.paid} paid`,
    rows.all === orders && rows.paid === orders,
  );
  narrator.report('charges at payments', charges, charges === orders);
}

async function searchDies(stage: Stage, narrator: Narrator): Promise<void> {
  narrator.act('Search dies');
  await stage.setMode('search', 'dead');
  reportAll(narrator, 'searches answered from the cache', await inTurn(10, () => stage.search()), 'cache');
}

async function fiveLayers(narrator: Narrator): Promise<void> {
  narrator.act('One request through five services of three attempts each, to a dependency that answers 503');
  const { plain, breakwater } = await countHitsThroughLayers(5);
  narrator.report('hits with plain retry loops', plain, plain === 3 ** 5);
  narrator.report('hits with @Retry and breakwaterFetch', breakwater, breakwater === 3);
}
