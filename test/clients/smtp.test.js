import assert from 'node:assert/strict';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { after, describe, it } from 'node:test';
import { promisify } from 'node:util';
import SMTPConnection from 'nodemailer/lib/smtp-connection';
import { SMTPServer } from 'smtp-server';
import { EVICT, recipe, RECLAIM, startPool, startRelay, until, warningsDuring } from './support.js';

const received = [];
const server = new SMTPServer({
  disabledCommands: ['STARTTLS'],
  authOptional: true,
  allowInsecureAuth: true,
  disableReverseLookup: true,
  closeTimeout: 100,
  onAuth: ({ password }, _session, done) =>
    done(password === 'right' ? null : new Error('Bad password'), { user: 'app' }),
  onRcptTo: ({ address }, _session, done) =>
    done(address.startsWith('nobody') ? new Error('No such user') : null),
  async onData(stream, _session, done) {
    const message = (await text(stream)).trim();
    if (message !== 'hang') setTimeout(() => (received.push(message), done()), 50);
  },
}).on('error', () => {});
await once(server.listen(0, '127.0.0.1'), 'listening');
after(() => server.close());

const ADA = 'ada@example.test';
const envelope = (to = ADA) => ({ from: 'app@example.test', to });
const send = (message, to) => (smtp) => promisify(smtp.send)(envelope(to), message);

const smtpFactory = await recipe('smtpFactory');
const createOnly = (options) => ({
  async create() {
    const smtp = new SMTPConnection(options);
    await promisify(smtp.connect.bind(smtp))();
    return smtp;
  },
});

async function start(t, makeFactory, settings, pass = 'right') {
  const relay = await startRelay(t, server.server.address().port);
  const factory = makeFactory({ host: '127.0.0.1', port: relay.port, auth: { user: 'app', pass } });
  return { relay, ...(await startPool(t, factory, settings)) };
}

for (const [name, makeFactory] of Object.entries({
  '{ create }': createOnly,
  recipe: smtpFactory,
})) {
  void describe(`nodemailer's connection, by ${name}`, () => {
    void it('sends messages that nobody awaits one after another', async (t) => {
      const warnings = warningsDuring(t);
      const { run, relay } = await start(t, makeFactory);
      const errors = [];
      received.length = 0;
      for (const message of ['one', 'two', 'three'])
        await run((smtp) => void smtp.send(envelope(), message, (error) => errors.push(error)));
      await until(() => errors.length === 3);
      assert.deepEqual(errors, [null, null, null]);
      assert.deepEqual([received, relay.made, warnings], [['one', 'two', 'three'], 1, []]);
    });

    void it('is closed on eviction', async (t) => {
      const { run, relay } = await start(t, makeFactory, { config: EVICT });
      await run(send('hello'));
      await until(() => relay.open.size === 0);
    });

    void it('is closed on reclaiming, and the send that it drops fails', async (t) => {
      const { run, relay, pool } = await start(t, makeFactory);
      await run(send('hello'));
      pool.setAbandonedConfig(RECLAIM);
      await assert.rejects(run(send('hang')));
      assert.equal(relay.open.size, 0);
    });

    void it('is replaced when the server hangs up', async (t) => {
      const { run, relay, pool } = await start(t, makeFactory);
      await run(send('before'));
      relay.cut();
      await until(() => pool.stats().destroyedCount === 1);
      assert.deepEqual((await run(send('after'))).accepted, [ADA]);
    });
  });
}

void describe('the SMTP recipe', () => {
  void it('sends again after a refused recipient', async (t) => {
    const { run } = await start(t, smtpFactory);
    const refused = send('hello', 'nobody@example.test');
    await assert.rejects(run(refused), /No such user/);
    assert.deepEqual((await run(send('hello'))).accepted, [ADA]);
  });

  void it('leaves nothing open after a failed login', async (t) => {
    const { run, relay } = await start(t, smtpFactory, {}, 'wrong');
    await assert.rejects(run(send('hello')), /Bad password/);
    await until(() => relay.open.size === 0);
  });
});
