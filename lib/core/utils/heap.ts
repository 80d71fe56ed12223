export interface HeapItem {
  /** Its place in the heap, or -1. */
  heapIndex: number;
}

/** A binary heap in which any item can be moved or removed in logarithmic time. */
export class Heap<Item extends HeapItem> {
  private readonly items: Item[] = [];

  constructor(private readonly precedes: (a: Item, b: Item) => boolean) {}

  get first(): Item | undefined {
    return this.items.length > 0 ? this.items[0] : undefined;
  }

  get size(): number {
    return this.items.length;
  }

  /** Adds the item, or moves it after its rank has changed. */
  set(item: Item): void {
    this.settle(item, item.heapIndex < 0 ? this.items.length : item.heapIndex);
  }

  delete(item: Item): void {
    const index = item.heapIndex;
    if (index < 0) return;
    item.heapIndex = -1;
    const last = this.items.pop()!;
    if (last !== item) this.settle(last, index);
    // Popping alone leaves an array the memory of its largest size.
    else if (index === 0) this.items.length = 0;
  }

  /** Moves the gap at `index` up or down to where `item` belongs, and puts it there. */
  private settle(item: Item, index: number): void {
    const { items, precedes } = this;
    for (let up; index > 0 && precedes(item, items[(up = (index - 1) >> 1)]!); index = up)
      this.place(items[up]!, index);
    for (let down; (down = 2 * index + 1) < items.length; index = down) {
      if (down + 1 < items.length && precedes(items[down + 1]!, items[down]!)) down++;
      if (!precedes(items[down]!, item)) break;
      this.place(items[down]!, index);
    }
    this.place(item, index);
  }

  private place(item: Item, index: number): void {
    this.items[index] = item;
    item.heapIndex = index;
  }
}
