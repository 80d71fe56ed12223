import { NestFactory } from '@nestjs/core';
import { AppModule, LastJob } from './app.module.js';

/** Prints the app's answers to two requests, and what its last shutdown hook got. */
async function main(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const get = async () => (await fetch(await app.getUrl())).json();
  const answers = [await get(), await get()];
  await app.close();
  console.log(JSON.stringify([...answers, app.get(LastJob).count]));
}

void main();
