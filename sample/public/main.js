import { PoolCard } from './pool-card.js';
import { duration, fromTemplate, holderName } from './text.js';

const POLL_MILLIS = 250;

const byId = (id) => document.getElementById(id);
const cards = new Map();
let shownLeaks;

function leakRow(leak) {
  return fromTemplate('leak-template', {
    time: new Date(leak.at).toLocaleTimeString(),
    pool: leak.pool,
    holder: holderName(leak),
    age: duration(leak.heldMillis),
    stack: `Borrowed\n${leak.borrowStack}`,
  });
}

function show({ pools, leaks, isUnderLoad }) {
  for (const pool of pools) {
    if (!cards.has(pool.name)) cards.set(pool.name, new PoolCard(byId('pools'), pool));
    cards.get(pool.name).update(pool);
  }
  // Drawing them again would fold up a report that the reader has opened.
  if (JSON.stringify(leaks) !== shownLeaks) byId('leaks').replaceChildren(...leaks.map(leakRow));
  shownLeaks = JSON.stringify(leaks);
  byId('load').disabled = isUnderLoad;
}

/** Resolves to nothing while the app is away. */
function request(path, init) {
  return fetch(path, { cache: 'no-store', ...init })
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => undefined);
}

async function poll() {
  const state = await request('dashboard');
  setTimeout(poll, POLL_MILLIS);
  byId('status').textContent = state ? 'Live' : 'Disconnected';
  byId('status').classList.toggle('live', !!state);
  if (state) show(state);
}

byId('load').addEventListener('click', () => request('dashboard/load', { method: 'POST' }));
byId('leak').addEventListener('click', async () => {
  // Each hung request keeps one of the browser's few connections, which the polling needs too.
  byId('leak').disabled = true;
  await request('passwords/hang');
  byId('leak').disabled = false;
});
await poll();
