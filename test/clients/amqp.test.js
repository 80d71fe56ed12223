import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, describe, it } from 'node:test';
import amqp from 'amqplib';
import { EVICT, recipe, RECLAIM, startPool, until, warningsDuring } from './support.js';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const observer = await connection.createChannel();
after(() => connection.close());

const createOnly = (from) => ({ create: () => from.createConfirmChannel() });
const factories = { '{ create }': createOnly, recipe: await recipe('channelFactory') };

for (const [name, makeFactory] of Object.entries(factories)) {
  void describe(`amqplib's channels, by ${name}`, () => {
    async function start(t, settings) {
      const { queue } = await observer.assertQueue('', { exclusive: true });
      return { queue, ...(await startPool(t, makeFactory(connection), settings)) };
    }
    /** The broker drops a channel's consumers when the channel closes, and only then. */
    const consumersOf = async (queue) => (await observer.checkQueue(queue)).consumerCount;

    void it("are held until the broker's confirmation", async (t) => {
      const warnings = warningsDuring(t);
      const { run, pool, queue } = await start(t);
      let confirmed = 0;
      const publish = (channel) => {
        const before = confirmed;
        channel.sendToQueue(queue, Buffer.from('job'), {}, () => confirmed++);
        return before;
      };
      assert.deepEqual([await run(publish), await run(publish), await run(publish)], [0, 1, 2]);
      assert.deepEqual([pool.stats().createdCount, warnings], [1, []]);
    });

    void it('are closed on eviction', async (t) => {
      const { run, pool, queue } = await start(t, { config: EVICT });
      await run((channel) => channel.consume(queue, () => {}));
      await until(() => pool.stats().destroyedCount === 1);
      assert.equal(await consumersOf(queue), 0);
    });

    void it('are closed on reclaiming', async (t) => {
      const { pool, queue } = await start(t, { abandoned: RECLAIM });
      await (await pool.borrow()).value.consume(queue, () => {});
      await until(() => pool.stats().destroyedCount === 1);
      assert.equal(await consumersOf(queue), 0);
    });

    void it('are replaced when the broker closes one', async (t) => {
      const { run, queue } = await start(t);
      await assert.rejects(
        run((channel) => channel.checkQueue(randomUUID())),
        /NOT_FOUND/,
      );
      assert.equal((await run((channel) => channel.checkQueue(queue))).queue, queue);
    });
  });
}
