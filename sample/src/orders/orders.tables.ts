import { integer, pgTable, serial, text } from 'drizzle-orm/pg-core';

export const accounts = pgTable('accounts', {
  id: integer().primaryKey(),
  balance: integer().notNull(),
});

export const orders = pgTable('orders', {
  id: serial().primaryKey(),
  account: integer().notNull(),
  item: text().notNull(),
  price: integer().notNull(),
});
