import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InjectPooled, type PoolDefinition, PoolModule, PoolService } from 'nestjs-pool';

/** An app with one pool and no server. */
export async function startContext<T>(pool: PoolDefinition) {
  @Injectable()
  class Holder {
    constructor(@InjectPooled() readonly injected: T) {}
  }

  @Module({ imports: [PoolModule.forRoot({ pools: [pool] })], providers: [Holder] })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  return { pools: app.get(PoolService), injected: app.get(Holder).injected };
}
