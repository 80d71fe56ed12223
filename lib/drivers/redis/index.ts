export { redisBudget } from './redis-budget.js';
export type { RedisBudgetOptions } from './budget-options.js';
export { redisFactory } from './redis.factory.js';
export type { RedisConnectionOptions } from './redis-options.js';
export type { RedisTarget } from './redis-target.js';
