import { describe, expect, it } from '@jest/globals';
import { BadGatewayException, Controller, Get, Param } from '@nestjs/common';
import { PoolError, UsePooled } from 'nestjs-pool';
import { ADAPTERS, startApp } from './start-app.js';

class OrmError extends Error {}
class PaymentError extends Error {}

const refusal = (code: any = 'POOL_TIMEOUT') => new PoolError(code, 'db', 'The pool is dry.');
const ormError = (fields) => Object.assign(new OrmError('Failed query, with hunter2'), fields);

/** The ORMs themselves are tried in test/orms. */
const WRAPPED = {
  cause: () => ormError({ query: 'SELECT', cause: refusal() }),
  driverError: () => ormError({ query: 'SELECT', driverError: refusal() }),
  original: () => ormError({ sql: 'SELECT', original: refusal() }),
  copied: () => Object.assign(new OrmError('The pool is dry.'), refusal()),
  twice: () => new Error('Could not save', { cause: WRAPPED.cause() }),
  aborted: () => new PoolError('TRANSACTION_ABORTED', 'db', 'Rolled back', { cause: refusal() }),
};

const OTHERS = {
  http: () => new BadGatewayException('Try later', { cause: refusal() }),
  own: () => new PaymentError('Declined', { cause: refusal() }),
  foreign: () => Object.assign(new Error('Pool is closed.'), { code: 'POOL_CLOSED' }),
  mistake: () => ormError({ query: 'SELECT', cause: refusal('POOL_KEY_REQUIRED') }),
  loop: () => {
    const error = new Error('Round and round');
    return Object.assign(error, { cause: error });
  },
};

@Controller()
class Routes {
  @Get('plain/:kind')
  plain(@Param('kind') kind: string) {
    throw { ...WRAPPED, ...OTHERS }[kind]!();
  }

  @Get('pooled/:kind')
  @UsePooled('db')
  pooled(@Param('kind') kind: string) {
    this.plain(kind);
  }

  @Get('code/:code')
  code(@Param('code') code: string) {
    throw refusal(code);
  }
}

describe.each(ADAPTERS)('a wrapped pool error on %s', (adapter) => {
  const start = () => startApp(adapter, { controllers: [Routes] });

  it.each(['plain', 'pooled'])(
    'answers 503 on a %s route, and logs no statement',
    async (route) => {
      const { get, logs } = await start();
      for (const kind of Object.keys(WRAPPED)) {
        const { status, headers, text } = await get(`/${route}/${kind}`);
        expect([kind, status, headers['retry-after']]).toEqual([kind, 503, '1']);
        expect(JSON.parse(text).code).toBe('POOL_TIMEOUT');
      }
      expect(logs).toEqual(Object.keys(WRAPPED).map(() => 'POOL_TIMEOUT: The pool is dry.'));
    },
  );

  it.each(['plain', 'pooled'])('leaves other errors of a %s route to the app', async (route) => {
    const { get } = await start();
    for (const kind of Object.keys(OTHERS)) {
      const { status } = await get(`/${route}/${kind}`);
      expect([kind, status]).toEqual([kind, kind === 'http' ? 502 : 500]);
    }
  });

  it('logs another code during a flood of one', async () => {
    const { get, logs } = await start();
    for (let sent = 0; sent < 25; sent++) await get('/code/POOL_QUEUE_FULL');
    await get('/code/POOL_CREATE_FAILED');
    expect(logs).toHaveLength(11);
    expect(logs.at(-1)).toMatch(/^POOL_CREATE_FAILED/);
  });
});
