import type { AnyPool } from '../../core/base-generic-object-pool.js';
import type { ReplicaRouter } from './replica-router.js';

export const routers = new WeakMap<AnyPool, ReplicaRouter>();
