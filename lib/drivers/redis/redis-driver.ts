import type { Redis } from 'ioredis';
import { Driver } from '../common/driver.js';
import * as source from './require-ioredis.cjs';

/** The first releases of ioredis 5 export their client only as the default. */
export const redisDriver = new Driver<{ default: typeof Redis }>('ioredis', '5.0.0', source);
