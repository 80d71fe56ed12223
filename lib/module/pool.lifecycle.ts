import type { Server as HttpServer } from 'node:http';
import { Server } from 'node:net';
import { Inject, Injectable, type Type } from '@nestjs/common';
import type {
  BeforeApplicationShutdown,
  OnApplicationShutdown,
  OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { revokeStreamingLeases } from '../context/shared-lease.js';
import { PoolConfigError } from '../core/index.js';
import { startTimer } from '../core/utils/detached.js';
import { APP_POOLS, type AppPools } from '../nest/pool-locator.js';
import { KeepAliveConnections } from './keep-alive.js';
import { PoolExplorer } from './pool.explorer.js';
import type { PoolRegistry } from './pool.registry.js';

/** How often to look again once the time is up, as requests in flight may yet open streams. */
const RECHECK_MILLIS = 250;

function modulesWith(provider: Type, modules: ModulesContainer) {
  return [...modules.values()].filter((module) => module.hasProvider(provider));
}

/** Starts the pools before any other module, and closes them after all of them. */
@Injectable()
export class PoolLifecycle
  implements OnModuleInit, BeforeApplicationShutdown, OnApplicationShutdown
{
  private readonly registry: PoolRegistry;
  private connections: KeepAliveConnections | undefined;
  private streamTimer: NodeJS.Timeout | undefined;
  /** Each shutdown hook is called from both ends of Nest's order, and acts the second time. */
  private readonly calledOnce = new Set<string>();

  constructor(
    @Inject(APP_POOLS) pools: AppPools<PoolRegistry>,
    private readonly explorer: PoolExplorer,
    private readonly adapterHost: HttpAdapterHost,
    modules: ModulesContainer,
  ) {
    this.registry = pools.locator;
    const [own, second] = modulesWith(PoolLifecycle, modules);
    if (second) throw new PoolConfigError(undefined, ['forRoot() is imported more than once']);
    // Nest runs hooks by distance from the root, and those of global modules in import order. Queue
    // workers stop in a global module's last hook, and their jobs need the pools until then.
    own!.distance = Infinity;
  }

  async onModuleInit(): Promise<void> {
    const server = this.adapterHost.httpAdapter?.getHttpServer() as unknown;
    if (server instanceof Server) this.connections = new KeepAliveConnections(server as HttpServer);
    try {
      this.explorer.supplyLocator();
      this.explorer.checkDecorators();
      await this.registry.startReplicas();
      await this.registry.warmUp();
    } catch (error) {
      // Nest runs no shutdown hook for an app that failed to start.
      await this.registry.closeAll();
      throw error;
    }
  }

  /** An open connection keeps the server from closing, and so Nest from reaching the last hook. */
  beforeApplicationShutdown(): void {
    if (!this.isLastCall('before')) return;
    this.connections?.drain();
    const { shutdownTimeoutMillis } = this.registry;
    if (shutdownTimeoutMillis >= 0) this.revokeStreamsIn(shutdownTimeoutMillis);
  }

  async onApplicationShutdown(): Promise<void> {
    if (!this.isLastCall('shutdown')) return;
    this.connections?.stop();
    clearTimeout(this.streamTimer);
    await this.registry.closeAll();
  }

  private isLastCall(hook: 'before' | 'shutdown'): boolean {
    if (this.calledOnce.delete(hook)) return true;
    this.calledOnce.add(hook);
    return false;
  }

  private revokeStreamsIn(millis: number): void {
    clearTimeout(this.streamTimer);
    this.streamTimer = startTimer(() => {
      for (const name of this.registry.names()) revokeStreamingLeases(this.registry.get(name));
      this.revokeStreamsIn(RECHECK_MILLIS);
    }, millis);
  }
}

/**
 * Nest 10 stops modules in the order it started them, and later versions in reverse. This provider's
 * module starts last, so in either order it or that of `PoolLifecycle` stops last.
 */
@Injectable()
export class ShutdownRelay implements BeforeApplicationShutdown, OnApplicationShutdown {
  constructor(
    private readonly lifecycle: PoolLifecycle,
    modules: ModulesContainer,
  ) {
    modulesWith(ShutdownRelay, modules)[0]!.distance = -Infinity;
  }

  beforeApplicationShutdown(): void {
    this.lifecycle.beforeApplicationShutdown();
  }

  onApplicationShutdown(): Promise<void> {
    return this.lifecycle.onApplicationShutdown();
  }
}
