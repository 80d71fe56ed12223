import { type MiddlewareConsumer, Module, type NestModule } from '@nestjs/common';
import { AppModule } from '../../../sample/src/app.module.js';
import { bootstrap } from '../../../sample/src/bootstrap.js';
import { FaultsController } from './faults.controller.js';
import { RefereeController } from './referee.controller.js';
import { markRequest, watchDrivers } from './sharing-watch.js';
import { StreamsController } from './streams.controller.js';

@Module({
  imports: [AppModule],
  controllers: [FaultsController, RefereeController, StreamsController],
})
class ChaosModule implements NestModule {
  configure(consumer: MiddlewareConsumer) {
    consumer.apply(markRequest).forRoutes('*path');
  }
}

watchDrivers();
await bootstrap(ChaosModule);
