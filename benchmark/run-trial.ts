import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export type Figures = Partial<Record<'rate' | 'p99' | 'bytes', number>>;

const entry = fileURLToPath(new URL('./trial.js', import.meta.url));

/** Runs the default export of a file in `trials/`, in a process that no other contender has touched. */
export async function runTrial(trial: string, ...args: unknown[]): Promise<Figures> {
  const command = ['--expose-gc', entry, trial, JSON.stringify(args)];
  const { stdout } = await promisify(execFile)(process.execPath, command, { timeout: 120_000 });
  return JSON.parse(stdout) as Figures;
}
