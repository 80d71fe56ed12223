import type { IncomingHttpHeaders } from 'node:http';
import { quote } from '../../core/utils/text.js';

/** What the requests of Express and Fastify have in common. */
export interface AdminRequest {
  url: string;
  headers: IncomingHttpHeaders;
  params: Record<string, string | undefined>;
  ip?: string;
  /** Where Passport and most guards put the caller. */
  user?: Record<string, unknown>;
}

/** Changes travel in the query, so that they do not depend on the app's body parser or pipes. */
export function queryOf({ url }: AdminRequest): URLSearchParams {
  return new URLSearchParams(/\?(.*)/.exec(url)?.[1]);
}

/** No script can set these headers, whatever the app's CORS policy allows. */
export function isSameOrigin({ headers }: AdminRequest): boolean {
  const site = headers['sec-fetch-site'];
  if (site) return site === 'same-origin';
  // Browsers send that header only over HTTPS and to localhost.
  const { origin = '' } = headers;
  return URL.canParse(origin) && new URL(origin).host === (headers.host ?? headers[':authority']);
}

/** The page's folder as a relative URL, which holds under any prefix that a proxy strips. */
export function folderOf({ url }: AdminRequest): string {
  const lastSegment = url.split('?')[0]!.split('/').at(-1)!;
  const escaped = lastSegment.replace(/[^\w.~%-]/g, (char) => `&#${char.charCodeAt(0)};`);
  return escaped ? `./${escaped}/` : './';
}

export function describeCaller({ user, ip }: AdminRequest): string {
  const name = [user?.username, user?.sub, user?.id].find(
    (each) => typeof each === 'string' || typeof each === 'number',
  );
  return `${name === undefined ? '' : `by ${quote(String(name))} `}from ${quote(String(ip))}`;
}
