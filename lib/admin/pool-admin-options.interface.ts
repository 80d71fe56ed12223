import type { CanActivate, ModuleMetadata, Type } from '@nestjs/common';
import type { Flag } from '../core/index.js';

export interface PoolAdminOptions {
  /** Where the page is served, such as `'admin/pools'`. It follows the global prefix, and has no version. */
  path: string;
  /** Run on every route of the page. `[]` says that the page is meant to be open. */
  guards: (Type<CanActivate> | CanActivate)[];
  /** Class decorators, such as `Roles('admin')`. A guard finds their metadata on the class and on each handler. */
  decorators?: ClassDecorator[] | undefined;
  /** Lets an operator resize, pause, resume and clear a pool, and revoke a lease. Default: false. */
  allowChanges?: Flag | undefined;
  /** The modules that export what the guards inject. */
  imports?: ModuleMetadata['imports'];
}
