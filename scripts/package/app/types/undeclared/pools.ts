// Only compiled. An app that leaves PoolTypes empty.
import type { PoolService } from 'nestjs-pool';
import type { GenericKeyedObjectPool, GenericObjectPool } from 'nestjs-pool/core';
import { exactly } from '../exactly.js';

interface Counter {
  next(): number;
}

export async function takesAnyName(pools: PoolService, name: string) {
  await pools.run(name, (object) => exactly<any>()(object));
  await pools.transaction(name, (object) => exactly<any>()(object));
  exactly<number>()(await pools.run('counter', (counter: Counter) => counter.next()));
  exactly<number>()(await pools.run<Counter, number>('counter', (counter) => counter.next()));
  await pools.run<Counter>('counter', (counter) => exactly<Counter>()(counter));

  exactly<GenericObjectPool<object>>()(pools.get());
  exactly<GenericObjectPool<object>>()(pools.get(name));
  type Keyed = GenericKeyedObjectPool<Counter>;
  exactly<Keyed>()(pools.get<Keyed>('counters'));
}
