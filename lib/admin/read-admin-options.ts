import type { CanActivate } from '@nestjs/common';
import { readSettings, throwingFaults } from '../core/config/read-settings.js';
import { flag, isUnset, matching, type ValueType } from '../core/config/value-types.js';
import type { PoolAdminOptions } from './pool-admin-options.interface.js';

const isGuard = (guard: unknown) =>
  typeof guard === 'function'
    ? guard.prototype !== undefined
    : typeof (guard as Partial<CanActivate> | undefined)?.canActivate === 'function';

const OPTION_TYPES = new Map<string, ValueType>([
  [
    'path',
    matching(
      "a fixed path, such as 'admin/pools'",
      (value) => typeof value === 'string' && /^[\w./~@-]+$/.test(value.trim()),
    ),
  ],
  [
    'guards',
    matching(
      'an array of guard classes or instances. An undefined one is often a circular import',
      (value) => Array.isArray(value) && Array.from(value).every(isGuard),
    ),
  ],
  [
    'decorators',
    matching(
      "an array of class decorators, such as [Roles('admin')]. An undefined one is often a circular import",
      (value) =>
        Array.isArray(value) && Array.from(value).every((each) => typeof each === 'function'),
    ),
  ],
  ['allowChanges', flag],
  ['imports', matching('an array', Array.isArray)],
]);

export type AdminSettings = Required<PoolAdminOptions> & {
  allowChanges: boolean;
  decorators: ClassDecorator[];
};

export function readAdminOptions(options: PoolAdminOptions | undefined): AdminSettings {
  const settings = throwingFaults(undefined, (faults) => {
    if (isUnset(options?.path)) faults.push("PoolAdminModule needs a path, such as 'admin/pools'");
    if (isUnset(options?.guards)) {
      faults.push(
        'PoolAdminModule needs guards, as its page shows routes, keys and stacks. ' +
          'Give guards: [] if it is meant to be open',
      );
    }
    return readSettings(OPTION_TYPES, options, faults, 'PoolAdminModule');
  }) as unknown as AdminSettings;
  const {
    path,
    guards,
    decorators = [],
    allowChanges = false,
    imports = [],
  } = settings as PoolAdminOptions;
  return { path: path.trim(), guards, decorators, allowChanges: allowChanges as boolean, imports };
}
