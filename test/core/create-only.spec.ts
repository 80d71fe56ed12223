import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { EventEmitter } from 'node:events';
import { advance, settle, useFakeClock } from './support/clock.js';
import { failure, hang, heard, take } from './support/fakes.js';

useFakeClock();

let warnings: unknown[];
beforeEach(() => {
  warnings = [];
  jest.spyOn(process, 'emitWarning').mockImplementation((text) => void warnings.push(text));
});
afterEach(() => void jest.restoreAllMocks());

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

  it('lets an object finish reporting its death before closing it', async () => {
    const close = jest.fn();
    const object = Object.assign(new EventEmitter(), { close });
    await new GenericObjectPool({ create: () => object }).addObject();
    object.emit('error', failure);
    expect(close).not.toHaveBeenCalled();
    await settle();
    expect(close).toHaveBeenCalledTimes(1);
  });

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

describe("an object's graceful close", () => {
  const reclaiming = { removeAbandonedOnMaintenance: true, removeAbandonedTimeout: '100ms' };

  it.each([
    ['hangs', () => ({ close: hang })],
    ['returns with the object still open', () => Object.assign(new EventEmitter(), { close() {} })],
  ])('is followed by its forceful one if it %s on reclaiming', async (_, make) => {
    const object = Object.assign(make(), { destroy: jest.fn() });
    const pool = new GenericObjectPool({ create: () => object }, {}, reclaiming);
    await pool.borrow();
    await advance(300);
    expect(object.destroy).toHaveBeenCalledTimes(1);
    expect(pool.stats().destroyedCount).toBe(1);
  });

  it.each([
    ['is given time to flush', take(3000), 0],
    ['is cut short within the time limit of a hook', hang, 1],
  ])('%s on eviction', async (_, close, forced) => {
    const object = { close, destroy: jest.fn() };
    const pool = new GenericObjectPool({ create: () => object });
    const errors = heard(pool, 'factoryError');
    await pool.addObject();
    void pool.clear();
    await advance(6000);
    expect([object.destroy.mock.calls.length, errors]).toEqual([forced, []]);
  });
});

describe('a method that only has the name of a close method', () => {
  class Files {
    readonly log: unknown[] = [];
    close(handle, callback) {
      this.log.push(handle);
      callback();
    }
    destroy(id) {
      this.log.push(id);
    }
    end(callback) {
      this.log.push('ended');
      callback?.();
    }
  }

  it('neither ends a lease nor is used to close the object', async () => {
    const files = new Files();
    const pool = new GenericObjectPool({ create: () => files }, {}, { useUsageTracking: true });
    await pool.use((handle) => {
      handle.close(1, () => {});
      handle.destroy(2);
    });
    expect(pool.stats().numIdle).toBe(1);
    await pool.close();
    expect(files.log).toEqual([1, 2, 'ended']);
    expect(warnings).toEqual([expect.stringContaining('so the pool will try end()')]);
  });

  it('is used all the same if the factory names it', async () => {
    const files = new Files();
    const pool = new GenericObjectPool({ create: () => files, closeMethods: ['destroy'] });
    await (await pool.borrow()).invalidate();
    expect(files.log).toEqual([undefined]);
  });
});

describe('objects that the pool cannot tell how to close', () => {
  async function warningsFor(factory) {
    const pool = new GenericObjectPool(factory);
    await pool.addObject();
    await pool.addObject();
    return warnings;
  }

  it.each([
    ['shutdown()', { create: () => ({ shutdown() {} }) }],
    ['close()', { create: () => ({ close: (handle, callback) => callback(handle) }) }],
    ["none of the factory's closeMethods", { create: () => ({}), closeMethods: ['stop'] }],
  ])('are reported once, as soon as one is made, when they have %s', async (sign: any, factory) => {
    expect(await warningsFor(factory)).toEqual([expect.stringContaining(`They have ${sign}`)]);
    expect(warnings[0]).toContain('Give the factory a destroy(object)');
  });

  it.each([
    [{ create: () => ({ parse() {} }) }],
    [{ create: () => ({ shutdown() {} }), closeMethods: [] }],
    [{ create: () => ({ shutdown() {} }), destroy() {} }],
  ])(
    'do not include those with nothing to close, or whose factory has said how',
    async (factory) => {
      expect(await warningsFor(factory)).toEqual([]);
    },
  );
});
