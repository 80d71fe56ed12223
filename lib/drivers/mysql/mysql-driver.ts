import type mysql from 'mysql2';
import { Driver } from '../common/driver.js';
import * as source from './require-mysql2.cjs';

export const mysqlDriver = new Driver<typeof mysql>('mysql2', '3.9.0', source);
