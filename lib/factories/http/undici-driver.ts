import type * as undici from 'undici';
import { Driver } from '../common/driver.js';
import * as source from './require-undici.cjs';

export const undiciDriver = new Driver<typeof undici>('undici', '6.0.0', source);
