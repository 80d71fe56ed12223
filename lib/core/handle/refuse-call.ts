import type { Method } from '../factory/close-methods.js';
import { noop } from '../utils/promises.js';
import type { MethodFacts } from './method-table.js';
import { callbackIndex } from './pending-callbacks.js';

/** A rejection that knows whether anyone has asked for it. `await` calls a subclass's `then`. */
class Refusal extends Promise<never> {
  isHeard = false;

  static override get [Symbol.species]() {
    return Promise;
  }

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<Value, Recovered>(
    onValue?: ((value: never) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Recovered | PromiseLike<Recovered>) | null,
  ): Promise<Value | Recovered> {
    this.isHeard = true;
    return super.then(onValue, onError);
  }
}

/** Never ends the process. A rejection that nobody handles goes to `onUnheard`. */
function rejection(error: unknown, onUnheard: (error: unknown) => void): Promise<never> {
  const refusal = new Refusal((_resolve, reject) => reject(error));
  refusal.catch(() => setImmediate(() => refusal.isHeard || onUnheard(error)));
  refusal.isHeard = false;
  return refusal;
}

/** Fails a call as its method would: by its callback, by a rejected promise, or else by throwing. */
export function refuseCall(
  facts: MethodFacts,
  args: unknown[],
  error: unknown,
  onUnheard: (error: unknown) => void,
): unknown {
  const index = callbackIndex(args);
  const takesCallback = index < 0 ? 'no' : facts.takesCallback(args);
  const callsBack = takesCallback === 'yes' || (takesCallback === 'maybe' && facts.callsBack);
  if (callsBack) process.nextTick(args[index] as Method, error);
  if (facts.returnsPromise(args)) return rejection(error, callsBack ? noop : onUnheard);
  if (callsBack) return undefined;
  throw error;
}

export function warnOfLostCall({ name }: MethodFacts, error: unknown): void {
  process.emitWarning(
    `A call of ${String(name)}() was refused, and nothing handled its rejection. ${String(error)}`,
    { code: 'POOL_CALL_LOST' },
  );
}
