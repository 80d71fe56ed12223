import type { ResolveHook } from 'node:module';
import { resolve as resolvePath } from 'node:path';
import { pathToFileURL } from 'node:url';

const trials = new URL('./trials/', import.meta.url).href;
const parentURL = pathToFileURL(resolvePath(process.env.BASELINE!, 'package.json')).href;

/** Has a trial import the checkout in `BASELINE`, with that one's Nest and drivers. */
export const resolve: ResolveHook = (specifier, context, next) => {
  const isRedirected = context.parentURL?.startsWith(trials) && !specifier.startsWith('.');
  return next(specifier, isRedirected ? { ...context, parentURL } : context);
};
