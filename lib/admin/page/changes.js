import { h, rememberFocus, render } from './dom.js';
import { urlOf } from './feed.js';
import { duration, holderName, instanceName } from './text.js';

/** Another instance refuses a change and does nothing, so it is safe to send again. */
const ATTEMPTS = 10;
const ANSWER_MILLIS = 10_000;
const NOTICE_MILLIS = 6000;
const READING_MILLIS_PER_LETTER = 100;

const dialog = document.getElementById('dialog');
const notice = document.getElementById('notice');
let noticeTimer;

const numberField = (name, value, min) =>
  h(
    'label',
    null,
    h('code', null, name),
    h('input', { name, value, min, type: 'number', required: '' }),
  );

const QUESTIONS = {
  resize: ({ limits, keyed }) => ({
    verb: 'Resize',
    effect:
      'Growing serves waiters at once. Shrinking fails nobody: lent objects go as they return. -1 is no limit. A restart undoes this.',
    fields: [
      numberField('maxTotal', limits.maxTotal, -1),
      keyed
        ? numberField('maxTotalPerKey', limits.maxTotalPerKey, -1)
        : numberField('minIdle', limits.minIdle, 0),
    ],
  }),
  pause: () => ({
    verb: 'Pause',
    effect:
      'Holders carry on. New borrowers wait until you resume the pool, or until they time out.',
    isRisky: true,
  }),
  resume: () => ({ verb: 'Resume', effect: 'The borrowers that are waiting are served at once.' }),
  clear: () => ({
    verb: 'Clear',
    effect: 'Its idle objects are destroyed, and new ones are made as they are needed.',
    fields: h(
      'label',
      { class: 'check' },
      h('input', { type: 'checkbox', name: 'lent', value: 'true' }),
      'Also destroy the lent objects as they return',
    ),
    isRisky: true,
  }),
  revoke: (_pool, lease) => ({
    verb: 'Revoke',
    subject: 'a lease of ',
    effect: `${holderName(lease)} has held its object for ${duration(lease.heldMillis)}. The object is destroyed, and the work on it fails.`,
    fields: h('input', { type: 'hidden', name: 'lease', value: lease.id }),
    isRisky: true,
  }),
  // "Cancel" is the dialog's way out.
  cancel: (_pool, lease) => ({
    verb: 'Stop',
    subject: 'a statement on ',
    effect: `${holderName(lease)} gets CALL_CANCELLED for this statement, and keeps its connection.`,
    fields: [
      h('p', null, h('code', null, lease.sql.statement)),
      h('input', { type: 'hidden', name: 'lease', value: lease.id }),
      lease.sql.statement &&
        h('input', { type: 'hidden', name: 'statement', value: lease.sql.statement }),
    ],
    isRisky: true,
  }),
};

async function send(query) {
  try {
    for (let attempt = 1; ; attempt++) {
      const signal = AbortSignal.timeout(ANSWER_MILLIS);
      const response = await fetch(urlOf(`changes?${query}`), { method: 'POST', signal });
      if (response.status === 409 && attempt < ATTEMPTS) continue;
      const { message } = await response.json().catch(() => ({}));
      // A sign-in page answers 200 too.
      const isDone = response.ok && !response.redirected;
      return {
        isDone,
        message: String(message ?? `The app refused, with status ${response.status}.`),
      };
    }
  } catch {
    return {
      isDone: false,
      message: 'The app did not answer. The change may or may not have been made.',
    };
  }
}

function announce(message) {
  notice.textContent = message;
  clearTimeout(noticeTimer);
  const millis = Math.max(NOTICE_MILLIS, message.length * READING_MILLIS_PER_LETTER);
  noticeTimer = setTimeout(() => (notice.textContent = ''), millis);
}

/** Asks first. The change goes to the instance that was shown when the operator chose it. */
export function confirmChange({ instance, pool, action, lease, onDone }) {
  const { verb, subject = '', effect, fields, isRisky } = QUESTIONS[action](pool, lease);
  let isSending = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    const form = event.target;
    const given = Object.fromEntries(new FormData(form));
    // A limit that is sent stops following the others, so only those that were edited are.
    const edited = Object.entries(given).filter(
      ([name, value]) => value !== String(pool.limits[name]),
    );
    const query = { ...Object.fromEntries(edited), replica: instance.id, pool: pool.id, action };
    const { isDone, message } =
      action === 'resize' && edited.length === 0
        ? { isDone: true, message: 'Nothing was changed.' }
        : await send(new URLSearchParams(query));
    isSending = false;
    const isOpen = dialog.open && form.isConnected;
    if (!isDone && isOpen) return draw(message);
    if (isOpen) dialog.close();
    announce(message);
    onDone();
  }

  function draw(error) {
    const cancel = { type: 'button', autofocus: isRisky && '', onclick: () => dialog.close() };
    render(
      dialog,
      h(
        'form',
        { onsubmit },
        h('h2', { id: 'dialog-title' }, `${verb} ${subject}${pool.name}?`),
        h('p', null, effect),
        fields,
        h('p', { class: 'about' }, `This changes only ${instanceName(instance)}, and is logged.`),
        h('p', { class: 'error', role: 'alert' }, error),
        h(
          'div',
          { class: 'buttons' },
          h('button', cancel, 'Cancel'),
          h('button', { class: isRisky ? 'risky' : 'primary' }, verb),
        ),
      ),
    );
  }

  // The browser gives the focus back to the button, but that may go while the dialog is open.
  dialog.onclose = rememberFocus();
  dialog.replaceChildren();
  draw();
  dialog.showModal();
}
