export class Link<T> {
  list: LinkedList<T> | undefined = undefined;
  previous: Link<T> | undefined = undefined;
  next: Link<T> | undefined = undefined;

  constructor(readonly value: T) {}

  leave(): void {
    this.list?.remove(this);
  }
}

/** A queue from which any item can leave in constant time, given its link. */
export class LinkedList<T> {
  first: Link<T> | undefined = undefined;
  last: Link<T> | undefined = undefined;
  size = 0;

  /** Moves a link here from whichever list has it. */
  append(link: Link<T>): void {
    link.leave();
    link.list = this;
    link.previous = this.last;
    if (this.last) this.last.next = link;
    else this.first = link;
    this.last = link;
    this.size++;
  }

  remove(link: Link<T>): void {
    if (link.previous) link.previous.next = link.next;
    else this.first = link.next;
    if (link.next) link.next.previous = link.previous;
    else this.last = link.previous;
    // A dead link that the collector has promoted would otherwise keep its neighbours alive.
    link.list = link.previous = link.next = undefined;
    this.size--;
  }

  /** Walks from the nearer end. */
  at(index: number): T | undefined {
    if (index >= this.size) return undefined;
    const fromEnd = this.size - 1 - index;
    let link = fromEnd < index ? this.last! : this.first!;
    for (let left = Math.min(index, fromEnd); left > 0; left--) {
      link = fromEnd < index ? link.previous! : link.next!;
    }
    return link.value;
  }

  /** The first values that pass `test`, as a copy that later changes leave alone. */
  toArray(limit = Infinity, test?: (value: T) => boolean): T[] {
    const values: T[] = [];
    for (let link = this.first; link && values.length < limit; link = link.next) {
      if (!test || test(link.value)) values.push(link.value);
    }
    return values;
  }
}
