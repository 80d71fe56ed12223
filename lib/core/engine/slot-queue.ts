interface SlotSeeker {
  slotQueueIndex: number;
  slotTicket: number;
}

/** The keys that need a new object, as a binary heap with the oldest waiter's key on top. */
export class SlotQueue<Seeker extends SlotSeeker> {
  private readonly heap: Seeker[] = [];

  get first(): Seeker | undefined {
    return this.heap.length > 0 ? this.heap[0] : undefined;
  }

  set(seeker: Seeker, ticket: number): void {
    seeker.slotTicket = ticket;
    this.settle(seeker, seeker.slotQueueIndex < 0 ? this.heap.length : seeker.slotQueueIndex);
  }

  delete(seeker: Seeker): void {
    const index = seeker.slotQueueIndex;
    if (index < 0) return;
    seeker.slotQueueIndex = -1;
    const last = this.heap.pop()!;
    if (last !== seeker) this.settle(last, index);
  }

  /** Moves the gap at `index` up or down to where `seeker` belongs, and puts it there. */
  private settle(seeker: Seeker, index: number): void {
    for (let neighbour; (neighbour = this.misplacedNeighbour(seeker.slotTicket, index));) {
      const vacated = neighbour.slotQueueIndex;
      this.place(neighbour, index);
      index = vacated;
    }
    this.place(seeker, index);
  }

  private misplacedNeighbour(ticket: number, index: number): Seeker | undefined {
    const parent = index > 0 ? this.heap[(index - 1) >> 1] : undefined;
    if (parent && parent.slotTicket > ticket) return parent;
    const left = this.heap[2 * index + 1];
    const right = this.heap[2 * index + 2];
    const child = left && right && right.slotTicket < left.slotTicket ? right : left;
    return child && child.slotTicket < ticket ? child : undefined;
  }

  private place(seeker: Seeker, index: number): void {
    this.heap[index] = seeker;
    seeker.slotQueueIndex = index;
  }
}
