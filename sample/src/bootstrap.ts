import { fileURLToPath } from 'node:url';
import { Logger, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { settings } from './settings.js';

export async function bootstrap(rootModule: Type): Promise<void> {
  const app = await NestFactory.create<NestExpressApplication>(rootModule, {
    return503OnClosing: true,
  });
  app.useStaticAssets(fileURLToPath(new URL('../public', import.meta.url)));
  app.enableShutdownHooks(['SIGTERM', 'SIGINT'], { useProcessExit: true });
  await app.listen(settings.port, settings.host);
  Logger.log(`Listening on ${await app.getUrl()}`, 'Sample');
}
