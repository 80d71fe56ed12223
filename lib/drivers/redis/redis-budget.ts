import type { PoolBudget } from '../../core/interfaces/pool-budget.interface.js';
import { type RedisBudgetOptions, readBudgetOptions } from './budget-options.js';
import { RedisBudgetMember } from './budget-member.js';
import { BudgetStore } from './budget-store.js';
import { redisDriver } from './redis-driver.js';
import { optionsSource, type RedisTarget } from './redis-target.js';

/**
 * One cap on the objects of several pools, such as the instances of an app, kept in Redis.
 * The pools may have any factory. A function as the target is called for each new connection.
 */
export function redisBudget(
  target: RedisTarget | (() => RedisTarget | Promise<RedisTarget>),
  options: RedisBudgetOptions,
): PoolBudget {
  const settings = readBudgetOptions(options);
  const connectionOptions = optionsSource<void>(target, settings.redisOptions);
  // Loaded now: later, a missing driver would look like an outage.
  redisDriver.load();
  return {
    join: (pool) =>
      new RedisBudgetMember(pool, settings, new BudgetStore(settings, connectionOptions)),
  };
}
