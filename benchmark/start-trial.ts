import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Figures, Round } from './measure.js';

/** Sets up a file of `trials/` in a process that no other contender has touched. */
export async function startTrial(trial: string, ...args: unknown[]) {
  const entry = new URL('./trial.js', import.meta.url);
  const child = fork(entry, [trial, JSON.stringify(args)], { execArgv: ['--expose-gc'] });
  child.on('exit', (code) => code && child.emit('error', new Error(`The ${trial} trial failed.`)));
  await once(child, 'message');
  const round: Round = async (millis) => {
    child.send(millis);
    const [figures] = await once(child, 'message');
    return figures as Figures;
  };
  return { round, stop: () => child.disconnect() };
}
