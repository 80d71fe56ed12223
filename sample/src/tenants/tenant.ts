import { settings } from '../settings.js';

export enum Tenant {
  Acme = 'acme',
  Globex = 'globex',
  Initech = 'initech',
}

export const schemaOf = (tenant: string) => `${settings.namespace}_${tenant}`;
