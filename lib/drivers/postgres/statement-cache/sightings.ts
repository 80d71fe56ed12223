const USES_BEFORE_PREPARING = 5;
const MAX_USES_BEFORE_PREPARING = 1000;

/** The recent uses of a text that is not prepared. */
export class Sighting {
  /** When the first of the counted uses was. */
  since = -Infinity;
  private count = 0;
  private needed = USES_BEFORE_PREPARING;

  /** Counts a use, and tells whether that makes enough of them within `windowMillis`. */
  add(now: number, windowMillis: number): boolean {
    if (this.count === 0 || now - this.since > windowMillis) {
      this.since = now;
      this.count = 0;
    }
    if (++this.count < this.needed) return false;
    this.count = 0;
    return true;
  }

  refuse(): void {
    this.needed = Infinity;
  }

  /** Each failure is an error in the server's log, so a text that keeps failing is tried less. */
  backOff(): void {
    this.needed = Math.min(this.needed * 2, MAX_USES_BEFORE_PREPARING);
  }

  trust(): void {
    this.needed = USES_BEFORE_PREPARING;
  }
}

/** Keeps hashes and no texts, as most are never seen again. A collision only miscounts. */
export class Sightings {
  private readonly byHash = new Map<number, Sighting>();

  constructor(private readonly limit: number) {}

  of(text: string): Sighting {
    const hash = hashOf(text);
    let sighting = this.byHash.get(hash);
    if (sighting) return sighting;
    if (this.byHash.size >= this.limit) this.clear();
    this.byHash.set(hash, (sighting = new Sighting()));
    return sighting;
  }

  clear(): void {
    this.byHash.clear();
  }
}

/** FNV-1a, cut to fit a small integer. */
function hashOf(text: string): number {
  const { imul } = Math;
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = imul(hash ^ text.charCodeAt(at), 0x1000193);
  return hash >> 1;
}
