import { types } from 'node:util';

/** How far into an assigned value, such as an ORM built on the handle, the handle is looked for. */
const SEARCH_DEPTH = 3;
const SEARCH_VALUES = 500;

/** A property as it was before the holder first changed it. */
interface Original {
  readonly own: PropertyDescriptor | undefined;
  /** The own property, or else the inherited one. */
  readonly visible: PropertyDescriptor | undefined;
  /** What a getter gave before a function went to its setter, as with `onmessage`. */
  getterValue?: { value: unknown };
}

export function findProperty(object: object, name: PropertyKey): PropertyDescriptor | undefined {
  for (let owner: object | null = object; owner; owner = Reflect.getPrototypeOf(owner)) {
    const descriptor = Reflect.getOwnPropertyDescriptor(owner, name);
    if (descriptor) return descriptor;
  }
  return undefined;
}

function contains(root: unknown, handle: object): boolean {
  let level = [root];
  for (let depth = 0; depth <= SEARCH_DEPTH; depth++) {
    if (level.includes(handle)) return true;
    const next: unknown[] = [];
    for (const value of level) {
      if (typeof value !== 'object' || !value || types.isProxy(value)) continue;
      if (ArrayBuffer.isView(value) || next.length >= SEARCH_VALUES) continue;
      for (const key of Object.keys(value).slice(0, SEARCH_VALUES))
        next.push(Reflect.getOwnPropertyDescriptor(value, key)?.value);
    }
    level = next;
  }
  return false;
}

/**
 * What one holder has assigned to an object. Plain data stays, since programs mark objects that way.
 * A function, or anything built on the handle, would fail for the next holder and is undone.
 */
export class Assignments {
  private readonly originals = new Map<PropertyKey, Original>();
  private readonly undone = new Set<PropertyKey>();

  constructor(
    private readonly object: object,
    private readonly handle: object,
  ) {}

  /** Called before each change. `value` is what a setter is about to be given. */
  record(name: PropertyKey, value?: unknown): void {
    const { object, originals } = this;
    let original = originals.get(name);
    if (!original) {
      const own = Reflect.getOwnPropertyDescriptor(object, name);
      originals.set(name, (original = { own, visible: findProperty(object, name) }));
    }
    if (original.visible?.set && typeof value === 'function')
      original.getterValue ??= { value: Reflect.get(object, name) };
  }

  /** Returns `false` if the object would not be put back as it was. */
  undo(): boolean {
    const all = [...this.originals];
    const unsafe = new Set(all.filter(([name, original]) => this.isUnsafe(name, original)));
    // A property that came with them may say "already set up", which is no longer so.
    const isMark = ({ visible }: Original) => unsafe.size > 0 && !visible;
    // A method that the holder put back may be left as an own copy of the class's.
    const isMethod = ({ visible }: Original) => typeof visible?.value === 'function';
    return all
      .filter((entry) => unsafe.has(entry) || isMark(entry[1]) || isMethod(entry[1]))
      .map(([name, original]) => this.restore(name, original))
      .every(Boolean);
  }

  /** A holder's `finally` may put a method back after its lease has ended, with nothing left to do. */
  wasUndone(name: PropertyKey): boolean {
    return this.undone.has(name);
  }

  private isUnsafe(name: PropertyKey, { visible, getterValue }: Original): boolean {
    if (getterValue) return Reflect.get(this.object, name) !== getterValue.value;
    const now = findProperty(this.object, name);
    if (now?.get !== visible?.get || now?.set !== visible?.set) return true;
    if (now?.value === visible?.value) return false;
    const isMethod = typeof now?.value === 'function' || typeof visible?.value === 'function';
    return isMethod || contains(now?.value, this.handle);
  }

  private restore(name: PropertyKey, { own, getterValue }: Original): boolean {
    const { object } = this;
    this.undone.add(name);
    const isRestored = own
      ? Reflect.defineProperty(object, name, own)
      : Reflect.deleteProperty(object, name);
    return isRestored && (!getterValue || Reflect.set(object, name, getterValue.value));
  }
}
