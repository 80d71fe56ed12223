import { Heap } from '../utils/heap.js';

interface Ranked<Item> {
  readonly ticket: number;
  readonly terms: { readonly priority: number; readonly group: string | undefined };
  rank: Rank<Item> | undefined;
}

/** Borrowers that share a `group`. It is known only while it holds objects or has waiters. */
export class Group<Item = unknown> {
  held = 0;
  /** Its waiters, for each key that has any. */
  readonly lanes = new Map<FairOrder<Item>, Lane<Item>>();

  constructor(readonly name: string) {}
}

/** One waiter's place in a `FairOrder`. */
export class Rank<Item> {
  heapIndex = -1;

  constructor(
    readonly item: Item,
    readonly ticket: number,
    readonly priority: number,
    readonly lane: Lane<Item>,
  ) {}
}

/** The waiters of one group for one key: the highest priority first, then the oldest. */
class Lane<Item> {
  heapIndex = -1;
  /** How many of them `maxPerGroup` would let the pool serve now. */
  demand = 0;
  readonly ranks = new Heap<Rank<Item>>(
    (a, b) => (b.priority - a.priority || a.ticket - b.ticket) < 0,
  );

  constructor(readonly group: Group<Item> | undefined) {}
}

function precedes<Item>(a: Lane<Item>, aHeld: number, b: Lane<Item>, bHeld: number): boolean {
  const [x, y] = [a.ranks.first!, b.ranks.first!];
  return (y.priority - x.priority || aHeld - bHeld || x.ticket - y.ticket) < 0;
}

/** How many objects each group of a pool holds. */
export class Groups<Item> {
  maxPerGroup = Infinity;
  readonly byName = new Map<string, Group<Item>>();
  private held = 0;

  constructor(private readonly pool: { readonly numActive: number }) {}

  /** Borrowers without a group count as one more, which has no cap. */
  get heldWithoutGroup(): number {
    return this.pool.numActive - this.held;
  }

  /** Puts a line's newest waiter in its fair order, which begins with the first that needs one. */
  rank(
    line: { order: FairOrder<Item> | undefined; toArray(): (Item & Ranked<Item>)[] },
    newest: Item & Ranked<Item>,
  ): void {
    const unranked = line.order ? [newest] : line.toArray();
    const order = (line.order ??= new FairOrder(this));
    for (const each of unranked)
      each.rank = order.add(each, each.ticket, each.terms.priority, each.terms.group);
  }

  /** One of the group's waiters for each key that has any. */
  waitersOf(name: string): Item[] {
    return Array.from(
      this.byName.get(name)?.lanes.values() ?? [],
      (lane) => lane.ranks.first!.item,
    );
  }

  /** The caller must go on to give it an object or a waiter. */
  named(name: string): Group<Item> {
    let group = this.byName.get(name);
    if (!group) this.byName.set(name, (group = new Group(name)));
    return group;
  }

  /** Whether the group may hold one more object, after any waiters that it has in `order`. */
  hasRoom(name: string | undefined, order?: FairOrder<Item>): boolean {
    if (name === undefined) return true;
    const group = this.byName.get(name);
    return (group?.held ?? 0) + (order?.lengthOf(name) ?? 0) < this.maxPerGroup;
  }

  addHeld(name: string, change: number): void {
    const group = this.named(name);
    group.held += change;
    this.held += change;
    this.changed(group);
  }

  setMaxPerGroup(limit: number): void {
    this.maxPerGroup = limit;
    for (const group of this.byName.values()) this.changed(group);
  }

  forgetIfEmpty(group: Group<Item>): void {
    if (group.held === 0 && group.lanes.size === 0) this.byName.delete(group.name);
  }

  private changed(group: Group<Item>): void {
    for (const [order, lane] of group.lanes) order.update(lane);
    this.forgetIfEmpty(group);
  }
}

/** Orders one key's waiters by priority, then by how little their group holds, then by age. */
export class FairOrder<Item> {
  /** The waiters that could be served now. */
  demand = 0;
  /** No waiter has a lower one. */
  lowestPriority = Infinity;
  /** Kept out of the heap, where it would have to move at every loan and return. */
  private readonly ungrouped = new Lane<Item>(undefined);
  private readonly lanes = new Heap<Lane<Item>>((a, b) =>
    precedes(a, a.group!.held, b, b.group!.held),
  );

  constructor(private readonly groups: Groups<Item>) {}

  get first(): Rank<Item> | undefined {
    const { ungrouped } = this;
    const lane = this.lanes.first;
    const isGrouped =
      lane &&
      (ungrouped.demand === 0 ||
        precedes(lane, lane.group!.held, ungrouped, this.groups.heldWithoutGroup));
    return (isGrouped ? lane : ungrouped).ranks.first;
  }

  /** How many waiters a group has here. */
  lengthOf(groupName: string | undefined): number {
    const lane = groupName ? this.groups.byName.get(groupName)?.lanes.get(this) : this.ungrouped;
    return lane?.ranks.size ?? 0;
  }

  add(item: Item, ticket: number, priority: number, groupName: string | undefined): Rank<Item> {
    const lane = groupName === undefined ? this.ungrouped : this.laneOf(groupName);
    const rank = new Rank(item, ticket, priority, lane);
    this.lowestPriority = Math.min(this.lowestPriority, priority);
    lane.ranks.set(rank);
    this.update(lane);
    return rank;
  }

  delete(rank: Rank<Item>): void {
    const { lane } = rank;
    lane.ranks.delete(rank);
    this.update(lane);
    if (!lane.group || lane.ranks.size > 0) return;
    lane.group.lanes.delete(this);
    this.groups.forgetIfEmpty(lane.group);
  }

  /** Follows a change to a lane's waiters, or to what its group holds. */
  update(lane: Lane<Item>): void {
    const room = lane.group ? Math.max(this.groups.maxPerGroup - lane.group.held, 0) : Infinity;
    const demand = Math.min(lane.ranks.size, room);
    this.demand += demand - lane.demand;
    lane.demand = demand;
    if (demand === 0) this.lanes.delete(lane);
    else if (lane.group) this.lanes.set(lane);
  }

  private laneOf(name: string): Lane<Item> {
    const group = this.groups.named(name);
    let lane = group.lanes.get(this);
    if (!lane) group.lanes.set(this, (lane = new Lane(group)));
    return lane;
  }
}
