import { type DynamicModule, Module } from '@nestjs/common';
import { decorateController } from './http/decorate-controller.js';
import { createAdminController } from './http/pool-admin.controller.js';
import type { PoolAdminOptions } from './pool-admin-options.interface.js';
import { readAdminOptions } from './read-admin-options.js';
import { PoolMonitor } from './watch/pool-monitor.js';

/** Serves a live page about the app's pools: what is wrong, who holds what, and what size they need. */
@Module({})
export class PoolAdminModule {
  static register(options: PoolAdminOptions): DynamicModule {
    const settings = readAdminOptions(options);
    return {
      module: PoolAdminModule,
      imports: settings.imports,
      controllers: [decorateController(createAdminController(settings), settings.decorators)],
      // Nest 10 takes two registrations for one unless something in their providers differs.
      providers: [PoolMonitor, { provide: 'POOL_ADMIN_PATH', useValue: settings.path }],
    };
  }
}
