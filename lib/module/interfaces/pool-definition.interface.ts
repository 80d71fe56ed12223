import type { FactoryProvider, ModuleMetadata, Type } from '@nestjs/common';
import type {
  AbandonedConfig,
  Duration,
  Flag,
  GenericKeyedObjectPoolConfig,
  GenericObjectPoolConfig,
  KeyedPooledObjectFactory,
} from '../../core/index.js';
import type { PoolBudget } from '../../core/interfaces/pool-budget.interface.js';

/** A plain or a keyed factory. Not their union, which would leave an inline `create` untyped. */
// oxlint-disable-next-line typescript/no-explicit-any -- one list holds the pools of many types
export interface AnyPoolFactory extends Omit<KeyedPooledObjectFactory<any>, 'defaults'> {
  defaults?: GenericObjectPoolConfig | GenericKeyedObjectPoolConfig;
}

export interface ReadReplicasOptions {
  /** The names of other pools of the app, in an array or with commas between them. */
  pools: readonly string[] | string | undefined;
  /** A replica that is further behind gets no reads. Default: 5 s. */
  maxLagMillis?: Duration | undefined;
}

/** How to make one pool. */
export interface PoolSettings {
  /** An object, or an injectable class that Nest makes. */
  factory: AnyPoolFactory | Type<AnyPoolFactory>;
  config?: GenericObjectPoolConfig | GenericKeyedObjectPoolConfig;
  /** `null` declines the app's defaults. */
  abandoned?: AbandonedConfig | null;
  /** Keep separate objects for each key. Default: `false`, unless the factory needs a key. */
  keyed?: Flag | undefined;
  /** Stop start-up if the first objects cannot be made. Default: `true`, except for a replica. */
  failFast?: Flag | undefined;
  /** A cap that this pool shares with others, such as `redisBudget()` for an app's instances. */
  budget?: PoolBudget;
  /** The pools that serve the reads which `@UseReplica()`, or an ORM's own routing, declares. */
  readReplicas?: ReadReplicasOptions | undefined;
}

export interface PoolDefinition extends PoolSettings {
  /** Unique in the app. Default: `'default'`. */
  name?: string;
  /** The modules that export what a factory class injects. */
  imports?: ModuleMetadata['imports'];
}

export interface AsyncPoolDefinition extends Pick<PoolDefinition, 'name' | 'imports'> {
  inject?: FactoryProvider['inject'];
  useFactory: FactoryProvider<PoolSettings>['useFactory'];
}
