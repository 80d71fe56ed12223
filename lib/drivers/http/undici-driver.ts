import type * as undici from 'undici';
import { Driver } from '../common/driver.js';
import * as source from './require-undici.cjs';

/** Before 6.5, `body.text()` and its like silently lose part of a large body that is read late. */
export const undiciDriver = new Driver<typeof undici>('undici', '6.5.0', source);
