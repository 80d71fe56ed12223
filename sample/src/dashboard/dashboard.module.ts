import { Module } from '@nestjs/common';
import { DashboardController } from './dashboard.controller.js';
import { LeakLog } from './leak-log.service.js';
import { LoadService } from './load.service.js';

@Module({ controllers: [DashboardController], providers: [LeakLog, LoadService] })
export class DashboardModule {}
