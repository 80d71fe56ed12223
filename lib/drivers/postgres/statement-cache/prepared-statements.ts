import { randomBytes } from 'node:crypto';
import { Link, LinkedList } from '../../../core/utils/linked-list.js';
import type { Recipe } from './inspection.js';
import { type Endings, endingsWith } from './messages.js';
import type { Sighting } from './sightings.js';

/** A named statement, which the server has once `isParsed`. */
export interface Named {
  readonly name: string;
  readonly text: string;
  readonly types?: number[];
  isParsed: boolean;
}

export interface Guard extends Named, Endings {
  readonly users: Set<Entry>;
}

export class Entry {
  readonly link = new Link<Entry>(this);
  usedAt: number;
  uses = 0;

  constructor(
    readonly text: string,
    readonly recipe: Recipe,
    readonly sighting: Sighting,
    readonly statement: Named,
    readonly guard: Guard,
    readonly createdAt: number,
  ) {
    this.usedAt = createdAt;
  }

  get isDropped(): boolean {
    return !this.link.list;
  }
}

/** One connection's statements and their guards, which count against one limit. It does no I/O. */
export class PreparedStatements {
  /** The names that the server is yet to be told to close. */
  readonly closing: string[] = [];
  private readonly entries = new Map<string, Entry>();
  private readonly byUse = new LinkedList<Entry>();
  private readonly guards = new Map<string, Guard>();
  /** Behind a proxy, other clients' statements may be on the same server connection. */
  private readonly prefix = `nestjs_pool_${randomBytes(6).toString('hex')}_`;
  private lastId = 0;

  constructor(private readonly limit: number) {}

  get isEmpty(): boolean {
    return this.entries.size === 0;
  }

  use(text: string, now: number): Entry | undefined {
    const entry = this.entries.get(text);
    if (!entry) return undefined;
    entry.usedAt = now;
    entry.uses++;
    this.byUse.append(entry.link);
    return entry;
  }

  /** With more texts in rotation than fit, each would otherwise be prepared and closed in turn. */
  hasRoomFor({ since }: Sighting): boolean {
    return this.size + 2 <= this.limit || this.byUse.first!.value.usedAt <= since;
  }

  add(text: string, recipe: Recipe, sighting: Sighting, now: number): void {
    const known = this.entries.get(text);
    if (known) this.drop(known);
    const guard = this.guards.get(recipe.guard) ?? this.newGuard(recipe.guard);
    const statement = this.named(recipe.text, recipe.parameterTypes);
    const entry = new Entry(text, recipe, sighting, statement, guard, now);
    guard.users.add(entry);
    this.guards.set(guard.text, guard);
    this.entries.set(text, entry);
    this.byUse.append(entry.link);
    while (this.size > this.limit) this.drop(this.byUse.first!.value);
  }

  drop(entry: Entry): void {
    const { text, link, statement, guard } = entry;
    if (entry.isDropped) return;
    link.leave();
    this.entries.delete(text);
    this.closing.push(statement.name);
    guard.users.delete(entry);
    if (guard.users.size > 0) return;
    this.guards.delete(guard.text);
    this.closing.push(guard.name);
  }

  dropAll(test?: (entry: Entry) => boolean): void {
    for (const entry of this.byUse.toArray(Infinity, test)) this.drop(entry);
  }

  private get size(): number {
    return this.entries.size + this.guards.size;
  }

  private newGuard(text: string): Guard {
    const named = this.named(text);
    return { ...named, ...endingsWith(named.name), users: new Set() };
  }

  private named(text: string, types?: number[]): Named {
    return { name: this.prefix + ++this.lastId, text, types, isParsed: false };
  }
}
