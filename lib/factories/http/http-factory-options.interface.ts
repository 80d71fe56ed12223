import type { Client } from 'undici';

/** The options of undici's `Client`, for HTTP/1.1. An HTTP/2 connection is shared, not lent. */
export type HttpFactoryOptions = Omit<Client.Options, 'allowH2' | 'useH2c'>;
