import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { startTrial } from '../start-trial.js';
import { apps } from './request-apps.js';

export default async function (adapter: 'Express' | 'Fastify', name: keyof typeof apps) {
  const server = adapter === 'Express' ? new ExpressAdapter() : new FastifyAdapter();
  const app = await NestFactory.create(apps[name](), server, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  // The load's connections are idle during the other contenders' turns.
  (app.getHttpServer() as Server).keepAliveTimeout = 0;
  const { port } = (app.getHttpServer() as Server).address() as AddressInfo;
  return (await startTrial('request-load', port)).round;
}
