/** Gives a property another value for the synchronous part of `call`, so that no other code sees it. */
export function withProperty<Target, Name extends keyof Target, Result>(
  target: Target,
  name: Name,
  value: Target[Name],
  call: () => Result,
): Result {
  const before = target[name];
  target[name] = value;
  try {
    return call();
  } finally {
    target[name] = before;
  }
}
