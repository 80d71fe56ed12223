import { Injectable } from '@nestjs/common';
import { InjectRepository, TypeOrmModule } from '@nestjs/typeorm';
import { getPoolToken } from 'nestjs-pool';
import { createPgDriver } from 'nestjs-pool/postgres';
import { bindDataSource } from 'nestjs-pool/typeorm';
import { Column, DataSource, Entity, PrimaryColumn, Repository } from 'typeorm';
import { Items, serve } from './shop.js';

@Entity('items')
class Item {
  @PrimaryColumn()
  id!: number;

  @Column()
  tenant!: string;
}

@Injectable()
class TypeOrmItems implements Items {
  constructor(@InjectRepository(Item) private readonly repository: Repository<Item>) {}

  add(id: number, tenant: string) {
    return this.repository.save({ id, tenant });
  }

  find(id: number) {
    return this.repository.findOneBy({ id });
  }
}

await serve({
  imports: [
    TypeOrmModule.forRootAsync({
      inject: [getPoolToken('db')],
      useFactory: (pool) => ({
        type: 'postgres',
        driver: createPgDriver(pool),
        autoLoadEntities: true,
      }),
      dataSourceFactory: async (options) => bindDataSource(new DataSource(options!)),
    }),
    TypeOrmModule.forFeature([Item]),
  ],
  providers: [{ provide: Items, useClass: TypeOrmItems }],
});
