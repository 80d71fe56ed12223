export { redisFactory } from './redis.factory.js';
export type { RedisTarget } from './redis-target.js';
