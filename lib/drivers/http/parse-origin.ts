/** Reads a pool key as an origin. Errors leave the key out, since it may hold a password or token. */
export function parseOrigin(key: string): URL {
  const url = URL.canParse(key) ? new URL(key) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new TypeError('The key of an HTTP pool must start with http:// or https://.');
  }
  if (url.href !== `${url.origin}/`) {
    throw new TypeError(
      'The key of an HTTP pool must be an origin, with no credentials, path or query. ' +
        'Use new URL(url).origin, and send the rest with the request.',
    );
  }
  return url;
}
