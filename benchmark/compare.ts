import type { Comparison } from './comparisons.js';
import { type Figures, quantile } from './measure.js';
import { startTrial } from './start-trial.js';

const ROUNDS_PER_SET = 10;
const WARM_UP_ROUNDS = 5;

export interface Standing extends Figures {
  name: string;
  /** The quartiles of the first contender's rate over this one's, taken within each round. */
  ratio?: number[];
}

export interface Outcome extends Pick<Comparison, 'suite' | 'title'> {
  standings: Standing[];
}

/** Rounds are short and the order rotates, so that a machine whose speed drifts favours nobody. */
async function runSet({ trial, contenders, roundMillis = 150 }: Comparison): Promise<Figures[][]> {
  const trials = await Promise.all(
    Object.values(contenders).map((args) => startTrial(trial, ...args)),
  );
  const rounds: Figures[][] = [];
  for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS_PER_SET; round++) {
    const figures: Figures[] = [];
    for (let turn = 0; turn < trials.length; turn++) {
      const index = (round + turn) % trials.length;
      figures[index] = await trials[index]!.round(roundMillis);
    }
    rounds.push(figures);
  }
  for (const { stop } of trials) stop();
  return rounds.slice(WARM_UP_ROUNDS);
}

/** Each set has new processes, as the compiler does not make the same choices every time. */
export async function compare(comparison: Comparison, sets: number): Promise<Outcome> {
  const { suite, title, contenders } = comparison;
  const rounds: Figures[][] = [];
  for (let set = 0; set < sets; set++) rounds.push(...(await runSet(comparison)));
  const standings = Object.keys(contenders).map((name, index) => standingOf(name, index, rounds));
  return { suite, title, standings };
}

function standingOf(name: string, index: number, rounds: Figures[][]): Standing {
  const standing: Standing = { name };
  for (const figure of Object.keys(rounds[0]![index]!) as (keyof Figures)[]) {
    const values = rounds.map((round) => round[index]![figure]!);
    standing[figure] = quantile(values, 0.5);
  }
  if (index === 0 || standing.rate === undefined) return standing;
  const ratios = rounds.map((round) => round[0]!.rate! / round[index]!.rate!);
  return { ...standing, ratio: [0.25, 0.5, 0.75].map((share) => quantile(ratios, share)) };
}
