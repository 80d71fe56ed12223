import { Inject, Injectable } from '@nestjs/common';
import type {
  BeforeApplicationShutdown,
  OnApplicationShutdown,
  OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { PoolConfigError } from '../core/index.js';
import { startTimer } from '../core/utils/detached.js';
import { revokeStreamingLeases } from '../scope/call/holding.js';
import { APP_POOLS, type AppPools } from '../scope/pool-locator.js';
import { PoolExplorer } from './pool.explorer.js';
import type { PoolRegistry } from './pool.registry.js';

/** How often to look again once the time is up, as requests in flight may yet open streams. */
const RECHECK_MILLIS = 250;

/** Starts the pools before any other module, and closes them after all of them. */
@Injectable()
export class PoolLifecycle
  implements OnModuleInit, BeforeApplicationShutdown, OnApplicationShutdown
{
  private readonly registry: PoolRegistry;
  private streamTimer: NodeJS.Timeout | undefined;

  constructor(
    @Inject(APP_POOLS) pools: AppPools<PoolRegistry>,
    private readonly explorer: PoolExplorer,
    modules: ModulesContainer,
  ) {
    this.registry = pools.locator;
    const [own, second] = [...modules.values()].filter((module) =>
      module.hasProvider(PoolLifecycle),
    );
    if (second) throw new PoolConfigError(undefined, ['forRoot() is imported more than once']);
    // Nest runs hooks by distance from the root, and those of global modules in import order. Queue
    // workers stop in a global module's last hook, and their jobs need the pools until then.
    own!.distance = Infinity;
  }

  async onModuleInit(): Promise<void> {
    try {
      this.explorer.supplyLocator();
      this.explorer.checkDecorators();
      await this.registry.warmUp();
    } catch (error) {
      // Nest runs no shutdown hook for an app that failed to start.
      await this.registry.closeAll();
      throw error;
    }
  }

  /** An open stream keeps the server from closing, and so Nest from reaching the last hook. */
  beforeApplicationShutdown(): void {
    const { shutdownTimeoutMillis } = this.registry;
    if (shutdownTimeoutMillis >= 0) this.revokeStreamsIn(shutdownTimeoutMillis);
  }

  async onApplicationShutdown(): Promise<void> {
    clearTimeout(this.streamTimer);
    await this.registry.closeAll();
  }

  private revokeStreamsIn(millis: number): void {
    clearTimeout(this.streamTimer);
    this.streamTimer = startTimer(() => {
      for (const name of this.registry.names()) revokeStreamingLeases(this.registry.get(name));
      this.revokeStreamsIn(RECHECK_MILLIS);
    }, millis);
  }
}
