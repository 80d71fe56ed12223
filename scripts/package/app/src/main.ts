import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';

/** Prints the app's answers to two requests. */
async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const get = async () => (await fetch(await app.getUrl())).json();
  console.log(JSON.stringify([await get(), await get()]));
  await app.close();
}

void main();
