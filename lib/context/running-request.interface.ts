/** What calls and shared leases need to know of the request that they are part of. */
export interface RunningRequest {
  readonly route: string | undefined;
  readonly response: { readonly isUnderWay: boolean; cut(): void } | undefined;
  whenCutShort(listener: (reason: unknown) => void): () => void;
}
