import { AsyncLocalStorage } from 'node:async_hooks';
import {
  Controller,
  Get,
  Inject,
  Injectable,
  Module,
  Scope,
  UseInterceptors,
} from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor, Type } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { createPool } from 'generic-pool';
import { Pooled, PoolModule, UsePooled } from 'nestjs-pool';
import { PoolAdminModule } from 'nestjs-pool/admin';
import { finalize } from 'rxjs';

interface Resource {
  id: number;
}

const max = 10;
const factory = { create: async (): Promise<Resource> => ({ id: 1 }), destroy: async () => {} };
const genericPool = () => createPool(factory, { max, acquireTimeoutMillis: 30_000 });

/** One route that borrows, reads a field and returns, in each of the ways that people write it. */
export const apps = {
  'try/finally'(): Type {
    const pool = genericPool();

    @Controller()
    class Routes {
      @Get()
      async get() {
        const resource = await pool.acquire();
        try {
          return { id: resource.id };
        } finally {
          void pool.release(resource);
        }
      }
    }

    @Module({ controllers: [Routes] })
    class AppModule {}
    return AppModule;
  },

  interceptor(): Type {
    const pool = genericPool();
    const current = new AsyncLocalStorage<Resource>();

    @Injectable()
    class Borrow implements NestInterceptor {
      async intercept(_context: ExecutionContext, next: CallHandler) {
        const resource = await pool.acquire();
        const release = () => void pool.release(resource);
        return current.run(resource, () => next.handle()).pipe(finalize(release));
      }
    }

    @Controller()
    class Routes {
      @Get()
      @UseInterceptors(Borrow)
      async get() {
        return { id: current.getStore()!.id };
      }
    }

    @Module({ controllers: [Routes] })
    class AppModule {}
    return AppModule;
  },

  'request scope'(): Type {
    const pool = genericPool();
    type Request = {
      res?: NodeJS.EventEmitter;
      raw?: { socket: { _httpMessage: NodeJS.EventEmitter } };
    };
    const provider = {
      provide: 'RESOURCE',
      scope: Scope.REQUEST,
      inject: [REQUEST],
      async useFactory(request: Request) {
        const resource = await pool.acquire();
        const response = request.res ?? request.raw!.socket._httpMessage;
        response.once('close', () => void pool.release(resource));
        return resource;
      },
    };

    @Controller()
    class Routes {
      constructor(@Inject('RESOURCE') private readonly resource: Resource) {}

      @Get()
      async get() {
        return { id: this.resource.id };
      }
    }

    @Module({ controllers: [Routes], providers: [provider] })
    class AppModule {}
    return AppModule;
  },

  '@UsePooled'(): Type {
    @Controller()
    class Routes {
      @Get()
      @UsePooled()
      async get(@Pooled() resource: Resource) {
        return { id: resource.id };
      }
    }

    const pools = [{ factory, config: { maxTotal: max } }];
    @Module({ imports: [PoolModule.forRoot({ pools })], controllers: [Routes] })
    class AppModule {}
    return AppModule;
  },

  /** With nobody watching the page. */
  '@UsePooled, admin page'(): Type {
    const admin = PoolAdminModule.register({ path: 'pools', guards: [] });

    @Module({ imports: [apps['@UsePooled'](), admin] })
    class AppModule {}
    return AppModule;
  },
};
