import { getEventListeners } from 'node:events';
import { createRequire } from 'node:module';
import { inspect } from 'node:util';
import { describe, expect, it, jest } from '@jest/globals';
import { loadPeer } from '../../lib/core/utils/load-peer.js';
import { abortable } from '../../lib/core/utils/abortable.js';
import { scrubSecrets } from '../../lib/core/utils/scrub-secrets.js';

describe('scrubSecrets', () => {
  const password = 'p@ss/w(o)rd é$&';
  const everything = (error) => inspect(error, { depth: null, showHidden: true });

  it.each([
    password,
    encodeURIComponent(password),
    encodeURIComponent(password).toLowerCase(),
    encodeURI(password),
    new URLSearchParams({ p: password }).toString().slice(2),
  ])('masks the spelling %s in the message and the stack', (spelling) => {
    const error = scrubSecrets(new Error(`no login with ${spelling}!`), [password]);
    expect(error.message).toBe('no login with ***!');
    expect(error.stack).toContain('no login with ***!');
  });

  it('masks the raw form of a secret that was given URL-encoded', () => {
    expect(scrubSecrets(`bad ${password}`, [encodeURIComponent(password)])).toBe('bad ***');
  });

  it('reaches properties, causes and aggregated errors, and survives cycles', () => {
    const inner = Object.assign(new Error('hunter2'), { command: { args: ['auth', 'hunter2'] } });
    const error = Object.assign(new AggregateError([inner], 'failed', { cause: inner }), {
      url: new URL('redis://:hunter2@localhost'),
      packet: Buffer.from('hunter2'),
    });
    inner.cause = error;

    expect(scrubSecrets(error, ['hunter2'])).toBe(error);
    expect(everything(error)).not.toContain('hunter2');
    expect(error).toMatchObject({ packet: '***', errors: [inner], cause: inner });
  });

  it('leaves the code, harmless properties and the settings an error points to as they were', () => {
    const settings = { password: 'E' };
    const address = { port: 1 };
    const error = Object.assign(new Error('no'), { code: 'EPIPE', settings, address });

    scrubSecrets(error, ['E']);
    expect(error).toMatchObject({ code: 'EPIPE', settings: '***', address });
    expect(settings).toEqual({ password: 'E' });
  });

  it('masks all of a secret that starts with another, and skips unset ones', () => {
    expect(scrubSecrets('abc abcdef', ['abc', undefined, '', 'abcdef'])).toBe('*** ***');
    expect(scrubSecrets('abc', [undefined, ''])).toBe('abc');
  });
});

describe('abortable', () => {
  it('settles as the work does, and stops listening', async () => {
    const { signal } = new AbortController();
    const onAbort = jest.fn();

    await expect(abortable(signal, Promise.resolve(1), onAbort)).resolves.toBe(1);
    await expect(abortable(signal, Promise.reject(new Error('no')), onAbort)).rejects.toThrow('no');
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    expect(onAbort).not.toHaveBeenCalled();
  });

  it('stops the work and rejects with the reason, even if stopping throws', async () => {
    const controller = new AbortController();
    const onAbort = jest.fn(() => {
      throw new Error('already closed');
    });
    const result = abortable(controller.signal, new Promise(() => {}), onAbort);

    controller.abort('late');
    await expect(result).rejects.toBe('late');
    expect(onAbort).toHaveBeenCalledTimes(1);
  });

  it('honours a signal that has aborted already', async () => {
    const onAbort = jest.fn();
    const work = Promise.reject(new Error('ignored'));

    await expect(abortable(AbortSignal.abort('late'), work, onAbort)).rejects.toBe('late');
    expect(onAbort).toHaveBeenCalledTimes(1);
  });
});

describe('loadPeer', () => {
  const require = createRequire(import.meta.url);

  it.each([
    ['import', (name) => import(name)],
    ['require', async (name) => require(name)],
  ])('says what to install when %s cannot find the package', async (_, load) => {
    for (const name of ['absent-driver', 'absent-driver/promise']) {
      await expect(loadPeer(() => load(name), 'absent-driver')).rejects.toThrow(
        'npm install absent-driver',
      );
    }
  });

  it('does not blame the driver for another missing package', async () => {
    await expect(loadPeer(async () => require('absent-helper'), 'absent')).rejects.toThrow(
      "Cannot find module 'absent-helper'",
    );
  });
});
