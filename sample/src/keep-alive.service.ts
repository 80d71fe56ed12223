import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { type BeforeApplicationShutdown, Injectable, type OnModuleInit } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';

/**
 * A closing server waits for connections that were busy when it began to close, even once they are
 * idle, and for those that a browser has opened in advance. This hangs up on both kinds.
 */
@Injectable()
export class KeepAliveService implements OnModuleInit, BeforeApplicationShutdown {
  private readonly sockets = new Set<Socket>();

  constructor(private readonly host: HttpAdapterHost) {}

  private get server(): Server {
    return this.host.httpAdapter.getHttpServer();
  }

  onModuleInit() {
    this.server.on('connection', (socket) => {
      this.sockets.add(socket.once('close', () => this.sockets.delete(socket)));
    });
  }

  beforeApplicationShutdown() {
    const timer = setInterval(() => {
      this.server.closeIdleConnections();
      for (const socket of this.sockets) if (socket.bytesRead === 0) socket.destroy();
    }, 50);
    this.server.once('close', () => clearInterval(timer));
  }
}
