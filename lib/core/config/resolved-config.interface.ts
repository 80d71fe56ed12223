import type {
  GenericKeyedObjectPoolConfig,
  KeyLimits,
} from './generic-keyed-object-pool.config.js';
import type { GenericObjectPoolConfig } from './generic-object-pool.config.js';

/** A config with every option set, text parsed, and durations in milliseconds. */
export type Resolved<Config> = {
  readonly [Name in keyof Config]-?: Exclude<Config[Name], string | undefined>;
};

/** The settings in force in a `GenericObjectPool`. */
export type ResolvedPoolConfig = Resolved<GenericObjectPoolConfig>;

export type EngineConfig = ResolvedPoolConfig | ResolvedKeyedPoolConfig;

/** The settings in force in a `GenericKeyedObjectPool`. */
export type ResolvedKeyedPoolConfig = Resolved<Omit<GenericKeyedObjectPoolConfig, 'perKey'>> & {
  readonly perKey: Readonly<Record<string, Resolved<KeyLimits>>>;
};
