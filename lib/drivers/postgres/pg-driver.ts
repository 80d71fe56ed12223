import type pg from 'pg';
import { Driver } from '../common/driver.js';
import * as source from './require-pg.cjs';

export const pgDriver = new Driver<typeof pg>('pg', '8.11.0', source);
