import ms from 'ms';

/** A whole number, or one as an environment variable spells it. */
export type Count = number | string;
/** A boolean, or one as an environment variable spells it. */
export type Flag = boolean | string;
/** A number in the option's own unit, or text with a unit, such as `'250ms'`, `'30s'` or `'PT5M'`. */
export type Duration = number | string;

/** One kind of setting: how it is read, and how to tell a user what it takes. */
export interface ValueType<T = unknown> {
  readonly allowed: string;
  /** Returns `undefined` for a value that is not allowed. */
  parse(value: unknown): T | undefined;
}

const FLAG_WORDS = new Map([
  ...['true', 'yes', 'on', '1'].map((word) => [word, true] as const),
  ...['false', 'no', 'off', '0'].map((word) => [word, false] as const),
]);

/** Env files hand over their padding and, in some loaders, their quotes. */
function clean(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  const text = value.trim();
  return (/^(["']).*\1$/.test(text) ? text.slice(1, -1) : text).trim();
}

export function isUnset(value: unknown): boolean {
  return value === undefined || value === null || clean(value) === '';
}

function toInteger(raw: unknown): number | undefined {
  const value = clean(raw);
  if (value === Infinity || value === 'Infinity') return -1;
  const number = typeof value === 'string' && /^[+-]?\d+$/.test(value) ? Number(value) : value;
  return Number.isSafeInteger(number) ? (number as number) : undefined;
}

const ISO_DURATION =
  /^(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(-?\d+(?:\.\d+)?)S)?)?$/i;

/** Reads `PT30S`, as Java and Spring write a duration. There, any negative one means no limit. */
function isoToMillis(text: string): number | undefined {
  const [isIso, sign, days = 0, hours = 0, minutes = 0, secs = 0] = ISO_DURATION.exec(text) ?? [];
  if (!isIso) return undefined;
  const total = ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(secs);
  return sign || total < 0 ? -1 : total * 1000;
}

function toMillis(raw: unknown, unitMillis: number): number | undefined {
  const number = toInteger(raw);
  if (number !== undefined) return number === -1 ? -1 : number * unitMillis;
  const text = clean(raw);
  if (typeof text !== 'string') return undefined;
  // Spring's spelling of -1.
  if (text.toLowerCase() === '-1ms') return -1;
  const exact = /^[\d.].*[a-z]$/i.test(text) ? ms(text as ms.StringValue) : isoToMillis(text);
  // The rounding undoes binary fractions ('1.1s'), and leaves a fraction of a millisecond a fault.
  return toInteger(Number((exact ?? NaN).toFixed(3)));
}

function atLeast(
  minimum: number,
  noun: string,
  read: (value: unknown) => number | undefined,
  minusOneMeans: string | undefined,
): ValueType<number> {
  return {
    allowed: `${noun} of ${minimum} or more${minusOneMeans ? `, or -1 for ${minusOneMeans}` : ''}`,
    parse(value) {
      const number = read(value) ?? NaN;
      return number >= minimum || (minusOneMeans && number === -1) ? number : undefined;
    },
  };
}

export const count = (minimum: number, minusOneMeans?: string) =>
  atLeast(minimum, 'a whole number', toInteger, minusOneMeans);

export const millis = (minimum: number, minusOneMeans?: string) =>
  atLeast(
    minimum,
    "a duration ('30s') or whole milliseconds",
    (v) => toMillis(v, 1),
    minusOneMeans,
  );

/** A bare number is seconds. The result is milliseconds, like every other duration. */
export const seconds = (minusOneMeans?: string) =>
  atLeast(1, "a duration ('250ms') or whole seconds", (v) => toMillis(v, 1000), minusOneMeans);

export const integer: ValueType<number> = { allowed: 'a whole number', parse: toInteger };

export const flag: ValueType<boolean> = {
  allowed: 'true or false',
  parse: (value) =>
    typeof value === 'object' ? undefined : FLAG_WORDS.get(String(clean(value)).toLowerCase()),
};

/** For a switch that has always taken any value, so that at least `'false'` is not taken for on. */
export const isOn = (value: unknown): boolean => flag.parse(value) ?? !!value;

export function matching(allowed: string, test: (value: unknown) => boolean): ValueType {
  return { allowed, parse: (value) => (test(value) ? value : undefined) };
}

/** For an option that is checked where it is used. */
export const anything = matching('anything', () => true);

export const string = matching('a string', (value) => typeof value === 'string');

export const callback = matching('a function', (value) => typeof value === 'function');

export const abortSignal = matching(
  'an AbortSignal',
  (value) => typeof (value as Partial<AbortSignal>).addEventListener === 'function',
);

export const record = matching(
  'an object',
  (value) => Object.prototype.toString.call(value) === '[object Object]',
);

/** Converts a limit in which -1 stands for "none" to one that can be compared. */
export function orInfinity(limit: number): number {
  return limit < 0 ? Infinity : limit;
}
