export { httpFactory } from './http.factory.js';
export type { HttpFactoryOptions } from './http-factory-options.interface.js';
