import { Body, Controller, Get, Post } from '@nestjs/common';
import { Pooled, UsePooled } from 'nestjs-pool';
import type { PooledWorker } from 'nestjs-pool/worker';
import { HashDto, VerifyDto } from './password.dto.js';

type Worker = PooledWorker<typeof import('./password.tasks.js')>;

@Controller('passwords')
@UsePooled('cpu')
export class PasswordsController {
  @Post('hash')
  async hash(@Pooled('cpu') worker: Worker, @Body() { password }: HashDto) {
    return { hash: await worker.hash(password) };
  }

  @Post('verify')
  async verify(@Pooled('cpu') worker: Worker, @Body() { password, hash }: VerifyDto) {
    return { matches: await worker.verify(password, hash) };
  }

  /** A bug on purpose. The pool terminates the thread, names this route in the log and moves on. */
  @Get('hang')
  async hang(@Pooled('cpu') worker: Worker) {
    await worker.spin();
  }
}
