import { Controller, Get, Global, Injectable, Module } from '@nestjs/common';
import { InjectPooled, Pooled, PoolModule, UsePooled } from 'nestjs-pool';

export class Counter {
  count = 0;

  next(): number {
    return ++this.count;
  }
}

@Injectable()
export class CountService {
  constructor(@InjectPooled('counter') private readonly counter: Counter) {}

  @UsePooled('counter')
  async next(): Promise<number> {
    return this.counter.next();
  }
}

@Controller()
export class CountController {
  constructor(private readonly service: CountService) {}

  @Get()
  @UsePooled('counter')
  async count(@Pooled('counter') counter: Counter): Promise<number[]> {
    return [counter.next(), await this.service.next()];
  }
}

/** Works in the last hook, as a queue worker does while it finishes its jobs. */
@Injectable()
export class LastJob {
  count: number | undefined;

  constructor(private readonly service: CountService) {}

  async onApplicationShutdown(): Promise<void> {
    this.count = await this.service.next();
  }
}

@Global()
@Module({ providers: [CountService, LastJob], exports: [CountService] })
export class JobsModule {}

@Module({
  imports: [
    PoolModule.forRoot(),
    JobsModule,
    PoolModule.forFeature([
      {
        name: 'counter',
        factory: { create: () => new Counter() },
        config: { maxTotal: 1, maxWaitMillis: '2s' },
      },
    ]),
  ],
  controllers: [CountController],
})
export class AppModule {}
