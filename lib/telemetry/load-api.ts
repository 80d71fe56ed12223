import { loadPeer } from '../core/utils/load-peer.js';

export type OpenTelemetry = typeof import('@opentelemetry/api');

/** A static import of a missing optional peer would fail before this could say what to install. */
export function loadApi(): Promise<OpenTelemetry> {
  return loadPeer(() => import('@opentelemetry/api'), '@opentelemetry/api');
}
