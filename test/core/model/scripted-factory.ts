import type { Scheduler } from 'fast-check';
import type { HookCall, Key, Ledger, Thing } from './ledger.js';
import type { Referee } from './referee.js';
import type { Action, Scenario } from './scenario.js';

/** Keeps hooks that call back into the pool from setting each other off for ever. */
const CALLBACKS_PER_STEP = 2;

export const scriptedError = (what: string, key?: Key) =>
  Object.assign(new Error(`${what} failed`), { key, isScripted: true });

/** Hooks and a listener that are slow, throw, hang or call back into the pool, as scripted. */
export class ScriptedFactory {
  isDown = false;
  private readonly turns: Record<string, number> = {};
  private readonly callbacksInStep: number[] = [];

  constructor(
    private readonly scenario: Scenario,
    private readonly scheduler: Scheduler,
    private readonly ledger: Ledger,
    private readonly referee: Referee,
    private readonly perform: (action: Action) => void,
  ) {}

  hooks() {
    const { activate, passivate } = this.scenario.scripts;
    const hook = (name: string) => (thing: Thing) =>
      this.call(name, thing.key, thing, (isRefused) => {
        if (name === 'passivate') thing.isDirty = false;
        if (name === 'validate' && isRefused) thing.isBroken = true;
        return !isRefused;
      });
    return {
      create: (context) =>
        this.call(
          'create',
          context.key,
          undefined,
          (isRefused) => (isRefused ? null : this.deliver(context)),
          context.signal,
        ),
      destroy: (thing: Thing, reason) => {
        this.referee.destroying(thing, reason);
        return this.call('destroy', thing.key, thing, () => {});
      },
      validate: hook('validate'),
      activate: activate && hook('activate'),
      passivate: passivate && hook('passivate'),
    };
  }

  readonly listener = () => {
    const { timing, outcome, callsBack } = this.next('listener');
    this.referee.detached('a listener');
    this.callBack(callsBack);
    if (outcome === 'ok') return undefined;
    const error = scriptedError('a listener');
    this.ledger.listenerErrors.push(error);
    if (timing === 'sync') throw error;
    return Promise.reject(error);
  };

  private deliver(context): Thing {
    const { things, step } = this.ledger;
    const thing = { id: things.length, key: context.key, context, deliveredInStep: step };
    things.push(thing);
    return thing;
  }

  private call(hook: string, key: Key, thing: Thing | undefined, succeed, signal?) {
    const { createTimeoutMillis, hookTimeoutMillis } = this.scenario.config;
    const limitAt = performance.now() + (thing ? hookTimeoutMillis : createTimeoutMillis);
    const call: HookCall = { hook, key, thing, limitAt, signal };
    const { timing, outcome, callsBack } = this.next(hook);
    this.ledger.calls.push(call);
    const mayGoOn = this.referee.hookCalled(call);
    if (hook === 'destroy') thing!.destroyCall = call;
    this.callBack(callsBack);

    const finish = () => {
      call.isDone = true;
      if (outcome !== 'throw' && (thing || !this.isDown)) return succeed(outcome === 'refuse');
      if (thing) thing.isBroken = true;
      throw (call.error = scriptedError(hook, key));
    };
    if (timing === 'hang' || !mayGoOn) return new Promise(() => {});
    if (timing === 'sync') return finish();
    const turn = Promise.resolve();
    return (timing === 'slow' ? this.scheduler.schedule(turn, hook) : turn).then(finish);
  }

  private next(name: string) {
    const script = this.scenario.scripts[name];
    this.turns[name] = (this.turns[name] ?? -1) + 1;
    return script[this.turns[name] % script.length];
  }

  private callBack(action: Action | undefined) {
    // No time passes inside a synchronous call.
    if (!action || action.name === 'advance' || action.name === 'finishSlowHook') return;
    const { step } = this.ledger;
    this.callbacksInStep[step] = (this.callbacksInStep[step] ?? 0) + 1;
    if (this.callbacksInStep[step] <= CALLBACKS_PER_STEP) this.perform(action);
  }
}
