export class Link<T> {
  previous: Link<T> | undefined = undefined;
  next: Link<T> | undefined = undefined;

  constructor(readonly value: T) {}
}

/** A queue from which any item can leave in constant time, given the link that `push` returned. */
export class LinkedList<T> {
  first: Link<T> | undefined = undefined;
  last: Link<T> | undefined = undefined;
  size = 0;

  push(value: T): Link<T> {
    const link = new Link(value);
    link.previous = this.last;
    if (this.last) this.last.next = link;
    else this.first = link;
    this.last = link;
    this.size++;
    return link;
  }

  remove(link: Link<T>): void {
    if (link.previous) link.previous.next = link.next;
    else this.first = link.next;
    if (link.next) link.next.previous = link.previous;
    else this.last = link.previous;
    // A dead link that the collector has promoted would otherwise keep its neighbours alive.
    link.previous = link.next = undefined;
    this.size--;
  }

  at(index: number): T | undefined {
    let link = this.first;
    for (let skipped = 0; link && skipped < index; skipped++) link = link.next;
    return link?.value;
  }

  toArray(): T[] {
    const values: T[] = [];
    for (let link = this.first; link; link = link.next) values.push(link.value);
    return values;
  }
}
