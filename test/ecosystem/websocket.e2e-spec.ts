import { once } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import { WsAdapter } from '@nestjs/platform-ws';
import { MessageBody, SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { Pooled, UsePooled } from 'nestjs-pool';
import { concatMap, interval, type Observable } from 'rxjs';
import WebSocket from 'ws';
import { Connection, Gate } from '../nest/fakes.js';
import { ADAPTERS, startApp } from '../nest/start-app.js';
import { until } from '../support/until.js';
import { IMPATIENT, Repository } from './repository.js';

@WebSocketGateway()
class OnMethods {
  constructor(
    private readonly repository: Repository,
    private readonly gate: Gate,
  ) {}

  @SubscribeMessage('find')
  @UsePooled('db')
  async find(@MessageBody() text: string, @Pooled('db') db: Connection) {
    await this.gate.pass();
    return [text, db.id, await this.repository.find()];
  }

  @UsePooled('db')
  @SubscribeMessage('watch')
  watch(@Pooled('db') db: Connection): Observable<number> {
    return interval(5).pipe(concatMap(() => db.query()));
  }
}

@UsePooled('db')
@WebSocketGateway()
class OnClass {
  constructor(
    private readonly repository: Repository,
    private readonly gate: Gate,
  ) {}

  @SubscribeMessage('find')
  async find(@MessageBody() text: string, @Pooled('db') db: Connection) {
    await this.gate.pass();
    return [text, db.id, await this.repository.findInCallersLease()];
  }
}

describe.each(ADAPTERS)('a WebSocket gateway on %s', (adapter) => {
  async function connect(gateway, db = {}) {
    const started = await startApp(adapter, { providers: [gateway, Repository, Gate], db }, (app) =>
      app.useWebSocketAdapter(new WsAdapter(app)),
    );
    const socket = new WebSocket(started.url.replace('http', 'ws'));
    const received: any[] = [];
    socket.on('message', (message) => received.push(JSON.parse(message)));
    await once(socket, 'open');
    const send = (event: string, data = '') => socket.send(JSON.stringify({ event, data }));
    const leave = () => {
      socket.close();
      return once(socket, 'close');
    };
    return { ...started, gate: started.app.get(Gate), send, received, leave };
  }

  it.each([
    ['the methods', OnMethods],
    ['the class', OnClass],
  ])('borrows for each message, not the socket, with @UsePooled on %s', async (_, gateway) => {
    const { send, received, gate, db } = await connect(gateway);
    expect(db.stats().borrowedCount).toBe(0);
    send('find', 'a');
    send('find', 'b');
    await until(() => expect(db.stats()).toMatchObject({ numActive: 1, numWaiters: 1 }));
    expect(db.holders()).toMatchObject([{ holder: `${gateway.name}.find` }]);

    gate.open();
    await until(() => expect(received).toHaveLength(2));
    expect(received).toEqual([
      ['a', 1, 1],
      ['b', 1, 1],
    ]);
    expect(db.stats()).toMatchObject({ borrowedCount: 2, numActive: 0 });
  });

  it('withdraws a queued message when the client leaves, and lets a running one finish', async () => {
    const { send, leave, gate, db } = await connect(OnMethods);
    send('find');
    send('find');
    await until(() => expect(db.stats().numWaiters).toBe(1));
    await leave();
    await until(() => expect(db.stats()).toMatchObject({ numActive: 1, numWaiters: 0 }));

    gate.open();
    await until(() => expect(db.stats()).toMatchObject({ numActive: 0, numIdle: 1 }));
    expect(gate.arrivals).toBe(1);
  });

  it('holds the lease of an endless stream until the client leaves', async () => {
    const { send, received, leave, db } = await connect(OnMethods);
    send('watch');
    await until(() => expect(received.length).toBeGreaterThan(2));
    expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 1 });

    await leave();
    await until(() => expect(db.stats().numActive).toBe(0));
  });

  it('reports a timeout without naming the holders', async () => {
    const { send, received, db, logs } = await connect(OnMethods, IMPATIENT);
    await db.borrow({ holder: 'the secret holder' });
    send('find');

    await until(() => expect(received).toMatchObject([{ event: 'exception' }]));
    expect(JSON.stringify(received)).not.toContain('secret');
    expect(logs.join()).toContain('the secret holder');
  });
});
