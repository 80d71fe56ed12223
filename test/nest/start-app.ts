import http from 'node:http';
import { afterEach } from '@jest/globals';
import { type INestApplication, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { type PoolDefinition, PoolModule, PoolService } from 'nestjs-pool';
import { ConnectionFactory } from './fakes.js';

export const ADAPTERS = ['Express', 'Fastify'] as const;

interface Setup extends ModuleMetadata {
  /** Overrides for the pool `db`, which has one connection. */
  db?: Partial<PoolDefinition>;
  pools?: PoolDefinition[];
  shutdownTimeoutMillis?: number;
}

const cleanUps: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

export function moduleOf(metadata: ModuleMetadata) {
  class TestModule {}
  Module(metadata)(TestModule);
  return TestModule;
}

function capturingLogger() {
  const logs: string[] = [];
  const capture = (message: any) => void logs.push(String(message?.message ?? message));
  return { logs, logger: { log() {}, warn: capture, error: capture } };
}

function rootOf({ db, pools = [], shutdownTimeoutMillis = 0, imports = [], ...rest }: Setup) {
  const factory = new ConnectionFactory();
  const all = [{ name: 'db', factory, config: { maxTotal: 1 }, ...db }, ...pools];
  const pooling = PoolModule.forRoot({ pools: all, shutdownTimeoutMillis });
  return { factory, root: moduleOf({ imports: [pooling, ...imports], ...rest }) };
}

/** Starts `root` as it is, with no server. */
export async function boot(root: any) {
  const { logs, logger } = capturingLogger();
  const app = await NestFactory.createApplicationContext(root, { logger, abortOnError: false });
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= app.close());
  cleanUps.push(close);
  return { app, logs, close };
}

export async function startContext(setup: Setup = {}) {
  const { factory, root } = rootOf(setup);
  const booted = await boot(root);
  const pools = booted.app.get(PoolService);
  return { ...booted, factory, pools, db: pools.get<any>('db') };
}

export async function startApp(
  adapter: (typeof ADAPTERS)[number] | FastifyAdapter<any, any, any>,
  setup: Setup,
  prepare?: (app: INestApplication) => unknown,
) {
  const { factory, root } = rootOf(setup);
  const { logs, logger } = capturingLogger();
  const named = { Express: ExpressAdapter, Fastify: FastifyAdapter };
  const server = typeof adapter === 'string' ? new named[adapter]() : adapter;
  const app = await NestFactory.create(root, server, { logger, abortOnError: false });
  await prepare?.(app);
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= app.close());
  cleanUps.push(close);
  const pools = app.get(PoolService);
  const open = (path: string, options?: RequestOptions) => openRequest(url + path, options);
  const get = (path: string, options?: RequestOptions) => open(path, options).done;
  return { app, url, logs, close, factory, pools, db: pools.get<any>('db'), open, get };
}

type RequestOptions = http.RequestOptions & { body?: string };

/** A request that a test can watch as it arrives, and walk away from. */
function openRequest(url: string, { body, ...options }: RequestOptions = {}) {
  const request = http.request(url, { agent: false, ...options });
  const reply = { status: 0, headers: {} as http.IncomingHttpHeaders, text: '', complete: false };
  const done = new Promise<typeof reply>((resolve) => {
    request.on('error', () => resolve(reply));
    request.on('response', (response) => {
      Object.assign(reply, { status: response.statusCode, headers: response.headers });
      response.on('data', (chunk) => (reply.text += chunk)).on('error', () => {});
      response.on('close', () => resolve(Object.assign(reply, { complete: response.complete })));
    });
  });
  request.end(body);
  const disconnect = () => void request.destroy();
  cleanUps.push(disconnect);
  return { reply, done, disconnect };
}
