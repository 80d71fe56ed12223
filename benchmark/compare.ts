import type { Comparison } from './comparisons.js';
import { quantile } from './measure.js';
import { type Figures, runTrial } from './run-trial.js';

export interface Standing extends Figures {
  name: string;
  /** The first contender's rate over this one's, taken within each round. */
  ratio?: { median: number; min: number; max: number };
}

export interface Outcome extends Pick<Comparison, 'suite' | 'title'> {
  standings: Standing[];
}

/** Each round starts with another contender, so that a machine that drifts favours none. */
export async function compare(comparison: Comparison, roundCount: number): Promise<Outcome> {
  const { suite, title, trial, contenders } = comparison;
  const names = Object.keys(contenders);
  const rounds: Figures[][] = [];
  for (let round = 0; round < roundCount; round++) {
    const figures: Figures[] = [];
    for (let turn = 0; turn < names.length; turn++) {
      const index = (round + turn) % names.length;
      figures[index] = await runTrial(trial, ...contenders[names[index]!]!);
    }
    rounds.push(figures);
  }
  return { suite, title, standings: names.map((name, index) => standingOf(name, index, rounds)) };
}

function standingOf(name: string, index: number, rounds: Figures[][]): Standing {
  const standing: Standing = { name };
  for (const figure of Object.keys(rounds[0]![index]!) as (keyof Figures)[]) {
    standing[figure] = quantile(
      rounds.map((round) => round[index]![figure]!),
      0.5,
    );
  }
  if (index === 0 || standing.rate === undefined) return standing;
  const ratios = rounds.map((round) => round[0]!.rate! / round[index]!.rate!);
  const [min, median, max] = [quantile(ratios, 0), quantile(ratios, 0.5), quantile(ratios, 1)];
  return { ...standing, ratio: { min, median, max } };
}
