// Points each network factory at a server that hangs up, and prints how far each one got.
const events = require('node:events');
const net = require('node:net');
const { GenericKeyedObjectPool, GenericObjectPool } = require('nestjs-pool/core');
const { httpFactory } = require('nestjs-pool/http');
const { mysqlFactory } = require('nestjs-pool/mysql');
const { postgresFactory } = require('nestjs-pool/postgres');
const { redisFactory } = require('nestjs-pool/redis');

const borrow = (factory) => new GenericObjectPool(factory).use(() => {});
const ATTEMPTS = {
  pg: (host) => borrow(postgresFactory(`postgres://app@${host}/app`)),
  mysql2: (host) => borrow(mysqlFactory(`mysql://app@${host}/app`)),
  ioredis: (host) => borrow(redisFactory(`redis://${host}`)),
  undici: (host) =>
    new GenericKeyedObjectPool(httpFactory()).use(`http://${host}`, (client) =>
      client.request({ method: 'GET', path: '/' }),
    ),
};

async function outcomeOf(attempt) {
  let connected = false;
  const server = net.createServer((socket) => {
    connected = true;
    socket.resetAndDestroy();
  });
  await events.once(server.listen(0, '127.0.0.1'), 'listening');
  const error = await attempt(`127.0.0.1:${server.address().port}`).catch((error) => error);
  server.close();
  return connected ? 'connected' : error.message;
}

async function main() {
  const outcomes = {};
  for (const [driver, attempt] of Object.entries(ATTEMPTS)) {
    outcomes[driver] = await outcomeOf(attempt);
  }
  console.log(JSON.stringify(outcomes));
}

void main();
