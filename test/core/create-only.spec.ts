import { describe, expect, it, jest } from '@jest/globals';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { EventEmitter } from 'node:events';
import { settle, useFakeClock } from './support/clock.js';
import { failure, heard } from './support/fakes.js';

useFakeClock();

describe('a factory with only create()', () => {
  it('pools objects that have no way to close', async () => {
    const pool = new GenericKeyedObjectPool({ create: ({ key }) => [key] });
    await expect(pool.use('a', ([key]) => key)).resolves.toBe('a');
    await pool.close();
    expect(pool.stats().destroyedCount).toBe(1);
  });

  it.each([Symbol.asyncDispose, Symbol.dispose, 'close', 'end', 'destroy', 'terminate', 'quit'])(
    "closes an object by the object's own %s",
    async (method) => {
      const close = jest.fn();
      const object = { [method]: close };
      const pool = new GenericObjectPool({ create: () => object });
      await pool.addObject();
      await pool.close();
      expect(close.mock.contexts).toEqual([object]);
    },
  );

  it('uses only the first of the closeMethods that it names', async () => {
    const object = { close: jest.fn(), shutdown: jest.fn() };
    const pool = new GenericObjectPool({
      create: () => object,
      closeMethods: ['shutdown', 'close'],
    });
    await (await pool.borrow()).invalidate();
    expect([object.shutdown.mock.calls, object.close.mock.calls]).toEqual([[[]], []]);
  });

  it.each(['error', 'close', 'end', 'exit'])(
    "takes an object's %s for its death",
    async (event) => {
      const pool = new GenericObjectPool({ create: () => new EventEmitter() });
      const destroys = heard(pool, 'destroy');
      const dead = await pool.use((object) => object);
      dead.emit(event, failure);
      dead.emit('error', failure);
      await settle();
      expect(destroys).toMatchObject([{ reason: 'invalid' }]);
      expect((await pool.borrow()).value).not.toBe(dead);
    },
  );

  it('still has its other hooks called as its own methods', async () => {
    class Factory {
      #resets = 0;
      create = () => ({ resets: () => this.#resets });
      passivate() {
        this.#resets++;
      }
    }
    const pool = new GenericObjectPool(new Factory());
    await pool.use(settle);
    await expect(pool.use((object) => object.resets())).resolves.toBe(1);
  });

  it('reports a failure to close, unless the object had died already', async () => {
    const close = () => Promise.reject(failure);
    const pool = new GenericObjectPool({
      create: () => Object.assign(new EventEmitter(), { close }),
    });
    const errors = heard(pool, 'factoryError');
    (await pool.borrow()).value.emit('close');
    await settle();
    expect(errors).toEqual([]);
    await (await pool.borrow()).invalidate();
    expect(errors).toMatchObject([{ hook: 'destroy', error: failure }]);
  });
});
