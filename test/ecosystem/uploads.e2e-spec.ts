import http from 'node:http';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Controller, Post, UploadedFile, UseInterceptors } from '@nestjs/common';
import { FileInterceptor as ExpressFileInterceptor } from '@nestjs/platform-express';
import { FileInterceptor as FastifyFileInterceptor } from '@nestjs/platform-fastify';
import { Pooled, UsePooled } from 'nestjs-pool';
import { Connection, Gate } from '../nest/fakes.js';
import { ADAPTERS, startApp } from '../nest/start-app.js';
import { until } from '../support/until.js';
import { Repository } from './repository.js';

const FILE_INTERCEPTORS = { Express: ExpressFileInterceptor, Fastify: FastifyFileInterceptor };

/** Sends the first half of a file, and the rest when asked. */
function beginUpload(url: string) {
  const headers = { 'content-type': 'multipart/form-data; boundary=edge' };
  const request = http.request(url, { method: 'POST', headers, agent: false });
  request.on('error', () => {});
  request.write('--edge\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n');
  request.write('first half, ');
  return {
    abandon: () => void request.destroy(),
    finish: () =>
      new Promise<string>((resolve) => {
        request.on('response', (response) => resolve(text(response)));
        request.end('second half\r\n--edge--\r\n');
      }),
  };
}

describe.each(ADAPTERS)('a multipart upload on %s', (adapter) => {
  describe.each(['outside', 'inside'])('with @UsePooled %s the file interceptor', (position) => {
    async function start() {
      let filesBegun = 0;
      const fileFilter = (_request, _file, accept) => {
        filesBegun++;
        accept(null, true);
      };
      const upload = UseInterceptors(FILE_INTERCEPTORS[adapter]('file', { fileFilter }));
      const decorators = [UsePooled('db'), upload];

      @Controller()
      class Files {
        constructor(
          private readonly repository: Repository,
          private readonly gate: Gate,
        ) {}

        @Post('files')
        @applyDecorators(...(position === 'outside' ? decorators : decorators.reverse()))
        async save(@UploadedFile() file: any, @Pooled('db') db: Connection) {
          await this.gate.pass();
          return `${file.buffer} on ${db.id} and ${await this.repository.findInCallersLease()}`;
        }
      }
      const setup = { controllers: [Files], providers: [Repository, Gate] };
      const { app, url, db } = await startApp(adapter, setup);
      async function begin() {
        const expected = filesBegun + 1;
        const begun = beginUpload(`${url}/files`);
        await until(() => expect(filesBegun).toBe(expected));
        return begun;
      }
      return { begin, db, gate: app.get(Gate) };
    }

    it('holds no lease until the file is in, and then has its context', async () => {
      const { begin, db, gate } = await start();
      const upload = await begin();
      expect(db.stats()).toMatchObject({ borrowedCount: 0, numWaiters: 0 });

      const reply = upload.finish();
      await until(() => expect(db.holders()).toMatchObject([{ holder: 'POST /files' }]));
      gate.open();
      expect(await reply).toBe('first half, second half on 1 and 1');
      expect(db.stats()).toMatchObject({ borrowedCount: 1, numActive: 0 });
    });

    it('borrows nothing if it is abandoned, and delays no other', async () => {
      const { begin, db, gate } = await start();
      gate.open();
      const stalled = await begin();
      expect(await (await begin()).finish()).toContain('on 1');

      stalled.abandon();
      expect(await (await begin()).finish()).toContain('on 1');
      expect(db.stats()).toMatchObject({ borrowedCount: 2, numActive: 0 });
    });
  });
});
