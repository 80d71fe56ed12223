import type { Client } from 'undici';
import type { Duration } from '../../core/config/value-types.js';

type ClientOptions = Omit<Client.Options, 'allowH2' | 'useH2c'>;

/** A number or a flag may also come as text, as it does from an environment variable. */
type OrText<Options> = {
  [Name in keyof Options]:
    Options[Name] | (Required<Options>[Name] extends number | boolean | undefined ? string : never);
};

/** The options of undici's `Client`, for HTTP/1.1. An HTTP/2 connection is shared, not lent. */
export interface HttpFactoryOptions extends OrText<ClientOptions> {
  /**
   * How long one response may keep other requests of the same lease waiting. 0 is no limit.
   * Default: 5 minutes.
   */
  queueTimeout?: Duration | undefined;
}
