import type { ConfigurableModuleAsyncOptions } from '@nestjs/common';
import type {
  AbandonedConfig,
  Duration,
  GenericKeyedObjectPoolConfig,
  GenericObjectPoolConfig,
} from '../../core/index.js';
import type { PoolDefinition } from './pool-definition.interface.js';

export interface PoolModuleOptions {
  /** Settings for every pool. They override a factory's defaults and yield to a pool's own. */
  defaults?: {
    config?: GenericObjectPoolConfig;
    keyedConfig?: GenericKeyedObjectPoolConfig;
    abandoned?: AbandonedConfig;
  };
  pools?: PoolDefinition[];
  /** How long shutdown waits for leases before revoking them. -1 waits forever. Default: 10 s. */
  shutdownTimeoutMillis?: Duration | undefined;
}

export interface PoolOptionsFactory {
  createPoolOptions(): PoolModuleOptions | Promise<PoolModuleOptions>;
}

export interface PoolModuleAsyncOptions extends ConfigurableModuleAsyncOptions<
  PoolModuleOptions,
  'createPoolOptions'
> {
  /**
   * Nest must know a pool's name before any provider is made, if it is to inject it. So
   * `@InjectPool()` and `@InjectPooled()` reach these pools, but not ones that the options bring.
   */
  pools?: PoolDefinition[];
}
