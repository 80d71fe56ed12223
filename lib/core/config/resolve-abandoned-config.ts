import { AbandonedConfig, type LogWriter } from './abandoned.config.js';
import { readConfig } from './read-config.js';
import { defaultsOf } from './read-settings.js';
import type { Resolved } from './resolved-config.interface.js';

/** Both timeouts are in milliseconds here. */
export type ResolvedAbandonedConfig = Resolved<AbandonedConfig>;

const standardError: LogWriter = { write: (text) => process.stderr.write(text) };

/** `null` declines the inherited settings, except for where reports go. */
export function resolveAbandonedConfig(
  inherited: unknown,
  own: unknown,
  faults: string[],
): ResolvedAbandonedConfig {
  const { logWriter = standardError, ...base } = readConfig(
    AbandonedConfig,
    inherited,
    faults,
    'defaults.abandoned',
  );
  return Object.freeze({
    ...defaultsOf(AbandonedConfig),
    logWriter,
    ...(own === null ? {} : { ...base, ...readConfig(AbandonedConfig, own, faults, 'abandoned') }),
  }) as ResolvedAbandonedConfig;
}
