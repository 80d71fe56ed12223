import { Injectable, type OnModuleInit } from '@nestjs/common';
import { InjectPooled, UsePooled } from 'nestjs-pool';
import type { Client } from 'pg';
import { settings } from '../settings.js';

@Injectable()
export class OrdersSchema implements OnModuleInit {
  constructor(@InjectPooled('db') private readonly db: Client) {}

  /** No request is running here, so the decorator borrows a connection for the method alone. */
  @UsePooled('db')
  async onModuleInit() {
    await this.db.query(`
      CREATE SCHEMA IF NOT EXISTS "${settings.namespace}";
      CREATE TABLE IF NOT EXISTS accounts (
        id integer PRIMARY KEY,
        balance integer NOT NULL CHECK (balance >= 0)
      );
      CREATE TABLE IF NOT EXISTS orders (
        id serial PRIMARY KEY,
        account integer NOT NULL REFERENCES accounts,
        item text NOT NULL,
        price integer NOT NULL
      );
      INSERT INTO accounts SELECT generate_series(1, 100), 10000 ON CONFLICT DO NOTHING;
    `);
  }
}
