import type { WorkerOptions } from 'node:worker_threads';
import { readSettings, throwingFaults } from '../../core/config/read-settings.js';
import {
  anything,
  flag,
  matching,
  record,
  string,
  type ValueType,
} from '../../core/config/value-types.js';
import type { WorkerFactoryOptions } from './worker.interface.js';

const list = matching('an array', Array.isArray);

/** Node ignores a limit that is not a number, as one from an environment variable is. */
const megabytes: ValueType<number> = {
  allowed: 'a number of megabytes above 0',
  parse: (value) => (typeof value !== 'boolean' && Number(value) > 0 ? Number(value) : undefined),
};

const LIMIT_TYPES = new Map(
  ['maxOldGenerationSizeMb', 'maxYoungGenerationSizeMb', 'codeRangeSizeMb', 'stackSizeMb'].map(
    (name) => [name, megabytes],
  ),
);

const OPTION_TYPES = new Map<string, ValueType>(
  Object.entries({
    workerData: anything,
    resourceLimits: record,
    env: anything,
    argv: list,
    execArgv: list,
    name: string,
    trackUnmanagedFds: flag,
  }),
);

export function readWorkerOptions(options: WorkerFactoryOptions | undefined): WorkerOptions {
  return throwingFaults(undefined, (faults) => {
    const settings = readSettings(OPTION_TYPES, options, faults, 'workerFactory');
    const path = 'workerFactory.resourceLimits';
    const resourceLimits = readSettings(LIMIT_TYPES, settings.resourceLimits, faults, path);
    // The data is the user's own, so an empty string or null in it is not an unset option.
    return { ...settings, resourceLimits, workerData: options?.workerData as unknown };
  });
}
