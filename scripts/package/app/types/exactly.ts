/** Unlike assignability, this tells `any` from every other type. */
type IsSame<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `exactly<number>()(value)` compiles only if the value has that very type. */
export declare function exactly<Expected>(): <Actual>(
  value: Actual,
  ...mismatch: IsSame<Actual, Expected> extends true ? [] : [never]
) => void;
