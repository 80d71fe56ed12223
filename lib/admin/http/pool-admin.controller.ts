import { extname } from 'node:path';
import {
  ConflictException,
  Controller,
  ForbiddenException,
  Get,
  HttpException,
  NotFoundException,
  Post,
  Req,
  Res,
  SetMetadata,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { describePool } from '../../core/utils/text.js';
import { writeLog } from '../../nest/pool-logger.js';
import type { AdminSettings } from '../read-admin-options.js';
import { reportOn } from '../report/pool-report.js';
import { PoolMonitor } from '../watch/pool-monitor.js';
import {
  type AdminRequest,
  describeCaller,
  folderOf,
  isSameOrigin,
  queryOf,
} from './admin-request.js';
import { applyChange } from './changes.js';
import { PAGE_FILES } from './page-files.js';

const CONTENT_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.json': 'application/json',
};

const HEADERS = {
  'Cache-Control': 'no-store',
  'X-Content-Type-Options': 'nosniff',
  // It replaces helmet's, whose upgrade-insecure-requests would break a page on plain HTTP.
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
};

/** Each registration has a class of its own, since Nest keeps a path and guards on the class. */
export function createAdminController({ path, guards, allowChanges }: AdminSettings): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(...guards)
  @SetMetadata('swagger/apiExcludeController', [true])
  class PoolAdminController {
    constructor(
      private readonly monitor: PoolMonitor,
      private readonly host: HttpAdapterHost,
    ) {}

    @Get()
    page(@Req() request: AdminRequest, @Res() response: unknown): void {
      const html = PAGE_FILES.get('index.html')!.replaceAll('%FOLDER%', () => folderOf(request));
      this.send(request, response, '.html', html);
    }

    @Get('assets/:name')
    asset(@Req() request: AdminRequest, @Res() response: unknown): void {
      const { name = '' } = request.params;
      const text = name === 'index.html' ? undefined : PAGE_FILES.get(name);
      if (text === undefined) throw new NotFoundException();
      this.send(request, response, extname(name), text);
    }

    @Get('state')
    async state(@Req() request: AdminRequest, @Res() response: unknown): Promise<void> {
      await this.monitor.probe();
      const state = {
        // The released name for an instance, here and in a change's query.
        replica: { ...this.monitor.instance, uptimeMillis: process.uptime() * 1000 },
        allowChanges,
        pools: this.monitor.watches.map(reportOn),
      };
      this.send(request, response, '.json', JSON.stringify(state));
    }

    @Post('changes')
    change(@Req() request: AdminRequest, @Res() response: unknown): void {
      try {
        this.send(request, response, '.json', JSON.stringify({ message: this.apply(request) }));
      } catch (error) {
        if (!(error instanceof HttpException)) throw error;
        // The page shows the reason, which the app's exception filter might reshape or hide.
        const body = JSON.stringify({ message: error.message });
        this.send(request, response, '.json', body, error.getStatus());
      }
    }

    private apply(request: AdminRequest): string {
      if (!allowChanges) throw new ForbiddenException('The page is read-only: see allowChanges.');
      if (!isSameOrigin(request)) throw new ForbiddenException('A change must come from the page.');
      const query = queryOf(request);
      if (query.get('replica') !== this.monitor.instance.id) {
        throw new ConflictException(
          'This was meant for another process, as after a restart or behind a load balancer, so nothing was changed.',
        );
      }
      const watch = this.monitor.watches.find((_, id) => String(id) === query.get('pool'));
      if (!watch) throw new NotFoundException('There is no such pool.');

      const { pool } = watch;
      const { text, holder, caveats = [] } = applyChange(pool, query);
      const done = `${describePool(pool.name)} ${text}`;
      const fields = { pool: pool.name, code: 'ADMIN_CHANGE', holder };
      writeLog('warn', fields, `${done} on the admin page, ${describeCaller(request)}.`);
      return `${[done, ...caveats].join('. ')}.`;
    }

    /** Replies by hand, so that an interceptor that wraps or caches results leaves these alone. */
    private send(
      request: AdminRequest,
      response: unknown,
      type: string,
      body: string,
      status = 200,
    ) {
      const adapter = this.host.httpAdapter;
      for (const [name, value] of Object.entries(HEADERS)) adapter.setHeader(response, name, value);
      adapter.setHeader(response, 'Content-Type', `${CONTENT_TYPES[type]}; charset=utf-8`);
      // A connection that is polled every second is never idle for long enough to be closed.
      if (this.monitor.isStopping && !request.headers[':method']) {
        adapter.setHeader(response, 'Connection', 'close');
      }
      adapter.reply(response, body, status);
    }
  }
  return PoolAdminController;
}
