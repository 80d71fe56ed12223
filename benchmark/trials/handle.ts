import { unwrap } from 'nestjs-pool';
import { rateOf } from '../measure.js';
import { startContext } from './pooled-context.js';

class Counter {
  count = 0;

  add(): void {
    this.count++;
  }
}

export default async function (through: 'object' | 'handle' | 'injected') {
  const { pools, injected } = await startContext<Counter>({
    factory: { create: () => new Counter() },
  });
  return (millis: number) =>
    pools.run('default', (handle: Counter) => {
      const counter = { object: unwrap(handle), handle, injected }[through];
      return rateOf(1, async (more) => {
        while (more()) counter.add();
      })(millis);
    });
}
