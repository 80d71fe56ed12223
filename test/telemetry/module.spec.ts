import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { expect, it } from '@jest/globals';
import { PoolModule, UsePooled } from 'nestjs-pool';
import { PoolTelemetryModule } from 'nestjs-pool/otel';
import { series } from './sdk.js';

const factory = { create: () => ({}) };

@Injectable()
class Migrations {
  @UsePooled('db')
  async onModuleInit() {}
}

@Module({
  imports: [
    PoolModule.forFeatureAsync([
      { name: 'db', useFactory: async () => ({ factory: { ...factory, database: true } }) },
    ]),
  ],
  providers: [Migrations],
})
class FeatureModule {}

@Module({
  imports: [
    FeatureModule,
    PoolTelemetryModule,
    PoolModule.forRoot({
      pools: [
        { name: 'cpu', factory, config: { minIdle: 2 } },
        {
          name: 'down',
          factory: { create: () => Promise.reject(new Error('refused')) },
          config: { initialSize: 1 },
          failFast: false,
        },
      ],
    }),
  ],
})
class AppModule {}

it('PoolTelemetryModule reports every pool of the app, from start-up to shutdown', async () => {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  const running = await series();
  await app.close();

  expect(running).toMatchObject({
    'nestjs_pool.object.count cpu idle': 2,
    'nestjs_pool.object.create_failures down': 1,
    'db.client.connection.use_time db': { count: 1 },
  });
  expect(await series()).toMatchObject({ 'nestjs_pool.object.count cpu idle': 0 });
});
