import type { Type } from '@nestjs/common';
import { quote } from '../../core/utils/text.js';
import type { PoolUse } from '../call/pool-use.js';
import { methodsOf } from './attach.js';
import { classDecoratorOf, isHandler, PooledMethod } from './pooled-method.js';

/** Lists what is wrong with a class's decorators. `checkUse` knows which pools there are. */
export function checkClass(type: Type, checkUse: (use: PoolUse, user: string) => void): string[] {
  const faults: string[] = [];
  const methods = methodsOf(type);
  const hasHandler = methods.some(({ name, owner }) => isHandler(Reflect.get(owner, name)));
  const shared = classDecoratorOf(type);
  if (shared && !hasHandler) {
    faults.push(`${shared} is on ${type.name}, which has no handlers. Put it on the methods`);
  }
  for (const { name, owner } of methods) {
    const plan = PooledMethod.find(owner, name)?.planFor(type);
    if (!plan) continue;
    for (const use of plan.uses) checkUse(use, `${plan.label}()`);
    for (const pool of plan.replicaReads ?? []) checkUse({ name: pool }, `${plan.label}()`);
    for (const param of plan.params.filter(({ use }) => use < 0)) {
      const pool = quote(param.name);
      faults.push(`${plan.label}() has @Pooled(${pool}), but no @UsePooled(${pool})`);
    }
  }
  return faults;
}
