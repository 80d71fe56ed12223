import { after, afterEach, before, beforeEach, test } from 'node:test';
import { defineSuite } from './suite.mjs';

defineSuite({
  beforeAll: (hook) => before(hook),
  beforeEach,
  afterEach,
  afterAll: after,
  test: (title, body, timeout) => void test(title, { timeout }, body),
});
