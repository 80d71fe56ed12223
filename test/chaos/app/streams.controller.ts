import { Readable } from 'node:stream';
import { Controller, Get, Sse, StreamableFile } from '@nestjs/common';
import { Pooled, UsePooled } from 'nestjs-pool';
import type { Client } from 'pg';
import { from, map } from 'rxjs';

/** Makes each result weigh enough for the heap check to notice a few dozen that stay. */
const withBallast = <T extends object>(result: T) =>
  Object.assign(result, { ballast: Array<number>(12_000).fill(0.5) });

async function* pages(db: Client) {
  for (const page of [1, 2, 3]) {
    const { rows } = await db.query('SELECT $1::integer AS page', [page]);
    yield `page ${rows[0].page};`;
  }
}

/** Handlers whose results go on using the connection after they have returned. */
@Controller('streams')
@UsePooled('db')
export class StreamsController {
  @Get('download')
  async download(@Pooled('db') db: Client) {
    return new StreamableFile(withBallast(Readable.from(pages(db))));
  }

  @Sse('events')
  async events(@Pooled('db') db: Client) {
    return withBallast(from(pages(db)).pipe(map((data) => ({ data }))));
  }
}
