import { types } from 'node:util';
import { closesItsObject, type Method, USUAL_CLOSE_METHODS } from '../factory/close-methods.js';
import type {
  MethodList,
  PooledObjectHooks,
} from '../interfaces/pooled-object-factory.interface.js';

type Role = 'call' | 'close' | 'addListener' | 'removeListener' | 'removeAllListeners';
type Hooks = Pick<PooledObjectHooks<never>, 'closeMethods' | 'promiseMethods' | 'callbackMethods'>;

const LISTENER_ROLES = new Map<PropertyKey, Role>([
  ['on', 'addListener'],
  ['once', 'addListener'],
  ['addListener', 'addListener'],
  ['prependListener', 'addListener'],
  ['prependOnceListener', 'addListener'],
  ['addEventListener', 'addListener'],
  ['off', 'removeListener'],
  ['removeListener', 'removeListener'],
  ['removeEventListener', 'removeListener'],
  ['removeAllListeners', 'removeAllListeners'],
]);

/** Names of methods that keep the function that they are given, and have no completion to report. */
const KEEPS_FUNCTION =
  /^(on|off)[A-Z]|^(use|emit)$|^(un)?(register|watch|observe)|[sS]ubscribe|[lL]istener|(Handler|Hook|Logger|Callback)s?$/;

/** What the factory has said of one method, and what its calls have shown. */
export class MethodFacts {
  readonly role: Role;
  hasReturnedPromise: boolean;
  /** Whether a function that it was given turned out to be a completion callback. */
  callsBack: boolean | undefined = undefined;
  private readonly keepsFunction: boolean;

  constructor(
    readonly name: PropertyKey,
    object: object,
    method: Method,
    private readonly hooks: Hooks,
  ) {
    const { closeMethods } = hooks;
    const closes =
      closeMethods?.includes(name) &&
      (closeMethods !== USUAL_CLOSE_METHODS || closesItsObject(object, method));
    this.role = LISTENER_ROLES.get(name) ?? (closes ? 'close' : 'call');
    this.hasReturnedPromise = types.isAsyncFunction(method) && !types.isGeneratorFunction(method);
    this.keepsFunction = typeof name === 'string' && KEEPS_FUNCTION.test(name);
  }

  returnsPromise(args: unknown[]): boolean {
    const { promiseMethods } = this.hooks;
    return promiseMethods ? this.isIn(promiseMethods, args) : this.hasReturnedPromise;
  }

  /** For a call that ends with a function: is that its completion callback? */
  takesCallback(args: unknown[]): 'yes' | 'maybe' | 'no' {
    const { callbackMethods } = this.hooks;
    if (callbackMethods) return this.isIn(callbackMethods, args) ? 'yes' : 'no';
    if (this.keepsFunction) return 'no';
    return this.callsBack || !this.returnsPromise(args) ? 'maybe' : 'no';
  }

  private isIn(list: MethodList<never>, args: unknown[]): boolean {
    const { hooks, name } = this;
    return typeof list === 'function' ? list.call(hooks, name, args) : list.includes(name);
  }
}

/** The methods of one factory's objects. It outlives leases, so each learns from those before. */
export class MethodTable {
  private static readonly tables = new WeakMap<Hooks, MethodTable>();
  private readonly methods = new Map<PropertyKey, MethodFacts>();

  private constructor(private readonly hooks: Hooks) {}

  static of(hooks: Hooks): MethodTable {
    let table = MethodTable.tables.get(hooks);
    if (!table) MethodTable.tables.set(hooks, (table = new MethodTable(hooks)));
    return table;
  }

  get(name: PropertyKey, object: object, method: Method): MethodFacts {
    let facts = this.methods.get(name);
    if (!facts) this.methods.set(name, (facts = new MethodFacts(name, object, method, this.hooks)));
    return facts;
  }
}
