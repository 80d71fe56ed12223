import { Injectable, type OnModuleInit } from '@nestjs/common';
import { type LeaseHolder, PoolService } from 'nestjs-pool';

const KEPT = 20;

export interface Leak extends LeaseHolder {
  pool: string;
  at: number;
}

@Injectable()
export class LeakLog implements OnModuleInit {
  /** Newest first. */
  recent: Leak[] = [];

  constructor(private readonly pools: PoolService) {}

  onModuleInit() {
    for (const pool of this.pools.names()) {
      this.pools.get(pool).on('abandoned', (holder) => {
        this.recent = [{ pool, at: Date.now(), ...holder }, ...this.recent].slice(0, KEPT);
      });
    }
  }
}
