import * as vitest from 'vitest';
import { defineSuite } from './suite.mjs';

defineSuite(vitest);
