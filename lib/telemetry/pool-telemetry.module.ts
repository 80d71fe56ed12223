import { Global, Module, type OnModuleInit } from '@nestjs/common';
import { PoolService } from '../module/pool.service.js';
import { instrumentPool } from './instrument-pool.js';
import { loadApi } from './load-api.js';

/** Reports every pool of the app to OpenTelemetry. Import it once, and start the SDK before Nest. */
// Global modules start first, so the borrows that other modules make at start-up are measured.
@Global()
@Module({
  // Providers are made before the pools fill, so a missing package leaves no connection open.
  providers: [
    { provide: Symbol('@opentelemetry/api'), useFactory: () => loadApi().then(() => {}) },
  ],
})
export class PoolTelemetryModule implements OnModuleInit {
  constructor(private readonly pools: PoolService) {}

  async onModuleInit(): Promise<void> {
    for (const name of this.pools.names()) await instrumentPool(this.pools.get(name));
  }
}
