let timers = setTimeout;
let source = performance;

/**
 * `performance.now()`, for a borrow and a return. That global is a getter, which adds half to the
 * cost of a read, so it is looked up again only when a fake clock has replaced the timers.
 */
export function readClock(): number {
  if (timers !== setTimeout) {
    timers = setTimeout;
    source = performance;
  }
  return source.now();
}
