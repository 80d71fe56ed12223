import { GenericObjectPool } from 'nestjs-pool/core';
import { workerFactory } from 'nestjs-pool/worker';
import { Piscina } from 'piscina';
import { rateOf } from '../measure.js';

const CALLERS = 20;
const THREADS = 2;
const tasks = new URL('./worker-tasks.js', import.meta.url);

const contenders = {
  piscina() {
    const options = {
      filename: tasks.href,
      name: 'hash',
      minThreads: THREADS,
      maxThreads: THREADS,
    };
    const pool = new Piscina(options);
    return (rounds: number) => pool.run(rounds);
  },
  'nestjs-pool'() {
    const factory = workerFactory<typeof import('./worker-tasks.js')>(tasks);
    const pool = new GenericObjectPool(factory, { maxTotal: THREADS });
    return (rounds: number) => pool.use((worker) => worker.hash(rounds));
  },
};

export default function (name: keyof typeof contenders, rounds: number) {
  const hash = contenders[name]();
  return rateOf(CALLERS, async (more) => {
    while (more()) await hash(rounds);
  });
}
