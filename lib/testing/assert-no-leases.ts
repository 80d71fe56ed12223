import { AssertionError } from 'node:assert';
import type { INestApplicationContext } from '@nestjs/common';
import { describeHolder } from '../core/errors/describe-holders.js';
import { BaseGenericObjectPool } from '../core/index.js';
import { describePool } from '../core/utils/text.js';
import { PoolService } from '../module/pool.service.js';

type Pool = BaseGenericObjectPool<object, unknown>;

function poolsOf(subject: Pool | Pick<INestApplicationContext, 'get'>): Pool[] {
  if (subject instanceof BaseGenericObjectPool) return [subject];
  const service = subject.get(PoolService);
  return service.names().map((name) => service.get(name));
}

/** Throws if a lease is open in a pool, or in any pool of an app or a testing module. Names each holder. */
export function assertNoLeases(subject: Pool | Pick<INestApplicationContext, 'get'>): void {
  const leases = poolsOf(subject).flatMap((pool) =>
    pool.holders().map((holder) => {
      const stack = holder.borrowStack ? `\n${holder.borrowStack}` : '';
      return `${describePool(pool.name, holder.key)}: held by ${describeHolder(holder)}${stack}`;
    }),
  );
  if (leases.length === 0) return;
  const message = ['Leases are still open:', ...leases].join('\n - ');
  throw new AssertionError({ message, stackStartFn: assertNoLeases });
}
