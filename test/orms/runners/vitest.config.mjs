export default { test: { include: ['**/runners/with-vitest.mjs'] } };
