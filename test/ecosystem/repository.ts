import { Injectable } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import { Connection } from '../nest/fakes.js';

/** A singleton. Its methods resolve to the id of the connection that they used. */
@Injectable()
export class Repository {
  constructor(@InjectPooled('db') private readonly db: Connection) {}

  /** Joins the caller's lease, or borrows. */
  @UsePooled('db')
  async find(text?: string) {
    return this.db.query(text);
  }

  /** Throws unless the caller holds a lease. */
  async findInCallersLease(text?: string) {
    return this.db.query(text);
  }
}

/** A pool of one whose borrowers soon give up. */
export const IMPATIENT = { config: { maxTotal: 1, maxWaitMillis: 20 } };
