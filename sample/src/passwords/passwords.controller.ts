import { Body, Controller, Get, InternalServerErrorException, Post } from '@nestjs/common';
import { Pooled, PoolService, UsePooled } from 'nestjs-pool';
import type { PooledWorker } from 'nestjs-pool/worker';
import { HashDto, VerifyDto } from './password.dto.js';

type Worker = PooledWorker<typeof import('./password.tasks.js')>;

@Controller('passwords')
@UsePooled('cpu')
export class PasswordsController {
  constructor(private readonly pools: PoolService) {}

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
    const signal = this.pools.signal('cpu');
    try {
      await worker.spin();
    } catch (error) {
      if (!signal.aborted) throw error;
      const { message } = signal.reason as Error;
      if (!message.includes('reclaimed')) {
        throw new InternalServerErrorException(`This route hangs on purpose. ${message}`, {
          cause: error,
          description: 'Revoked',
        });
      }
      throw new InternalServerErrorException(
        'This route hangs on purpose. The pool "cpu" saw its thread go unreturned for 15 seconds, ' +
          'terminated it and freed the slot for other requests. See the leak report at /pools.',
        { cause: error, description: 'Reclaimed' },
      );
    }
  }
}
