import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { describe, expect, it, jest } from '@jest/globals';
import { GenericObjectPool, PoolModule } from 'nestjs-pool';

jest.unstable_mockModule('@opentelemetry/api', () => {
  const error = new Error("Cannot find package '@opentelemetry/api'");
  throw Object.assign(error, { code: 'ERR_MODULE_NOT_FOUND' });
});
const { instrumentPool, PoolTelemetryModule } = await import('nestjs-pool/otel');

describe('without @opentelemetry/api', () => {
  const advice = 'Install it with: npm install @opentelemetry/api';
  const factory = { create: jest.fn(() => ({})) };

  it('instrumentPool() says what to install', async () => {
    await expect(instrumentPool(new GenericObjectPool(factory))).rejects.toThrow(advice);
  });

  it('the module says so too, before any object is made', async () => {
    const pools = [{ factory, config: { initialSize: 1 } }];
    @Module({ imports: [PoolModule.forRoot({ pools }), PoolTelemetryModule] })
    class AppModule {}

    await expect(
      NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false }),
    ).rejects.toThrow(advice);
    expect(factory.create).not.toHaveBeenCalled();
  });
});
