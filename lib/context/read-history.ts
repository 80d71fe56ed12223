/** Where a request, or a call tree that has none, has had to read so far. Each router keeps its own entries. */
export class ReadHistory {
  private entries: Map<object, unknown> | undefined = undefined;

  get(subject: object): unknown {
    return this.entries?.get(subject);
  }

  set(subject: object, entry: unknown): void {
    (this.entries ??= new Map()).set(subject, entry);
  }
}
