import { AbandonedConfig, type LogWriter } from './abandoned.config.js';
import { defaultsOf, readSettings } from './read-settings.js';
import type { Resolved } from './resolved-config.interface.js';
import { settingsOf } from './setting.decorator.js';

/** Both timeouts are in milliseconds here. */
export type ResolvedAbandonedConfig = Resolved<AbandonedConfig>;

const standardError: LogWriter = { write: (text) => process.stderr.write(text) };

/** `null` declines the inherited settings, except for where reports go. */
export function resolveAbandonedConfig(
  inherited: unknown,
  own: unknown,
  faults: string[],
): ResolvedAbandonedConfig {
  const types = settingsOf(AbandonedConfig.prototype);
  const { logWriter = standardError, ...base } = readSettings(
    types,
    inherited,
    faults,
    'defaults.abandoned',
  );
  return Object.freeze({
    ...defaultsOf(AbandonedConfig),
    logWriter,
    ...(own === null ? {} : { ...base, ...readSettings(types, own, faults, 'abandoned') }),
  }) as ResolvedAbandonedConfig;
}
