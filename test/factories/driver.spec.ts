import { createRequire } from 'node:module';
import { describe, expect, it, jest } from '@jest/globals';
import { Driver } from '../../lib/drivers/common/driver.js';
import { mysqlDriver } from '../../lib/drivers/mysql/mysql-driver.js';
import { pgDriver } from '../../lib/drivers/postgres/pg-driver.js';

const require = createRequire(import.meta.url);

describe('a driver', () => {
  const installed = (version, load = () => ({})) =>
    new Driver('absent-driver', '8.11.0', { version: () => version, load });

  it.each(['7.18.2', '8.9.0', '8.10.9'])('is refused at %s, without being loaded', (version) => {
    const load = jest.fn(() => ({}));
    const message = `needs absent-driver 8.11.0 or later, but ${version} is installed`;
    expect(() => installed(version, load).checkVersion()).toThrow(message);
    expect(() => installed(version, load).load()).toThrow(message);
    expect(load).not.toHaveBeenCalled();
  });

  it.each(['8.11.0', '8.100.0', '10.0.0-beta.1', undefined])('is loaded at %s', (version) => {
    expect(installed(version).load()).toEqual({});
  });

  it('says what to install when it is missing, but not when a package of its own is', () => {
    const loading = (name) => () => installed(undefined, () => require(name)).load();
    expect(loading('absent-driver')).toThrow('npm install absent-driver');
    expect(loading('absent-helper')).toThrow("Cannot find module 'absent-helper'");
  });

  it('is the release that DRIVERS asks for', () => {
    const isRecent = process.env.DRIVERS !== 'oldest';
    expect([pgDriver.isAtLeast('8.12.0'), mysqlDriver.isAtLeast('3.10.0')]).toEqual([
      isRecent,
      isRecent,
    ]);
    expect('getTransactionStatus' in pgDriver.load().Client.prototype).toBe(isRecent);
    expect('reset' in mysqlDriver.load().Connection.prototype).toBe(isRecent);
  });
});
