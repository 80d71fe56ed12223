import { defineSuite } from './suite.mjs';

defineSuite(globalThis);
