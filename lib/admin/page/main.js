import { confirmChange } from './changes.js';
import { h, render } from './dom.js';
import { Feed, STALE_MILLIS } from './feed.js';
import { overview } from './overview.js';
import { poolCard } from './pool-card.js';
import { duration, instanceName } from './text.js';
import { severityOf, troubleList } from './trouble.js';

const [header, main] = ['header', 'main'].map((id) => document.getElementById(id));
const feed = new Feed(draw);

function instanceLabel({ replica: instance, allowChanges }) {
  const options = [...feed.instances].map(([id, { state }]) =>
    h(
      'option',
      { key: id, value: id, selected: id === instance.id && '' },
      instanceName(state.replica),
    ),
  );
  const picker = { 'aria-label': 'Instance', onchange: ({ target }) => feed.show(target.value) };
  return h(
    'p',
    { key: 'instance', class: 'instance' },
    options.length > 1 ? h('select', picker, options) : instanceName(instance),
    ` · up ${duration(instance.uptimeMillis)}`,
    !allowChanges && ' · read-only',
  );
}

function draw() {
  const { shown, problem } = feed;
  const state = shown?.state;
  const lateMillis = shown ? performance.now() - shown.at : 0;
  const isStale = !!problem || lateMillis > STALE_MILLIS;
  const [tone, status] = isStale
    ? ['down', 'Not live']
    : state
      ? ['up', 'Live']
      : ['', 'Connecting'];
  const needsLook = isStale || state?.pools.some((pool) => severityOf(pool) !== 'up');
  document.title = `${needsLook ? '(!) ' : ''}Pools${state ? ` on ${state.replica.host}` : ''}`;

  render(
    header,
    h('h1', null, 'Pools'),
    h('p', { key: 'status', role: 'status', class: `badge ${tone}` }, status),
    state && instanceLabel(state),
  );

  const card = (pool) => {
    const change = (action, lease) =>
      confirmChange({ instance: state.replica, pool, action, lease, onDone: () => feed.poll() });
    return poolCard(pool, { lateMillis, isStale, change: state.allowChanges && change });
  };
  main.classList.toggle('stale', isStale);
  render(
    main,
    isStale &&
      h(
        'p',
        { key: 'stale', class: 'outage' },
        h('b', null, problem ?? 'This instance has not answered lately.'),
        state && ` The figures below are ${duration(lateMillis)} old.`,
      ),
    state && [
      troubleList(state.pools),
      state.pools.length > 1 && overview(state.pools),
      state.pools.map(card),
    ],
  );
}

// An app that hangs sends nothing that would prompt a redraw.
setInterval(() => {
  if (!document.hidden && feed.shown && performance.now() - feed.shown.at > STALE_MILLIS) draw();
}, 500);
draw();
await feed.run();
