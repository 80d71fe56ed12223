import * as mysql from 'nestjs-pool/mysql';
import * as postgres from 'nestjs-pool/postgres';
import { DataTypes, Sequelize } from 'sequelize';
import { databaseOf } from '../support/servers.mjs';

const options = { logging: false, define: { timestamps: false } };

function withModels(sequelize) {
  const id = () => ({ type: DataTypes.INTEGER, primaryKey: true });
  sequelize.define('item', { id: id(), tenant: DataTypes.TEXT });
  sequelize.define('sample', {
    id: id(),
    moment: DataTypes.DATE,
    day: DataTypes.DATEONLY,
    big: DataTypes.BIGINT,
    amount: DataTypes.DECIMAL,
    doc: DataTypes.JSON,
    bytes: DataTypes.BLOB,
    ...(sequelize.getDialect() === 'postgres' && {
      tags: DataTypes.ARRAY(DataTypes.TEXT),
      days: DataTypes.ARRAY(DataTypes.DATEONLY),
      span: DataTypes.RANGE(DataTypes.INTEGER),
    }),
  });
  return operations(sequelize);
}

function operations(sequelize, transaction) {
  const { item, sample } = sequelize.models;
  return {
    add: (id, tenant) => item.create({ id, tenant }, { transaction }),
    items: () => item.findAll({ order: ['id'], raw: true, transaction }),
    find: (id) => item.findByPk(id, { raw: true, transaction }),
    lock: (id) => item.findByPk(id, { raw: true, lock: true, transaction }),
    addThen: (id, hook) =>
      sequelize.transaction(async (transaction) => {
        transaction.afterCommit(hook);
        await item.create({ id }, { transaction });
      }),
    execute: (text) => sequelize.query(text, { transaction }),
    sample: () => sample.findAll({ raw: true }),
    async migrate() {
      const schema = sequelize.getQueryInterface();
      if (await schema.tableExists('migrated')) return;
      // An enum makes Sequelize read the server's types again.
      await schema.createTable('migrated', { id: DataTypes.INTEGER, kind: DataTypes.ENUM('a') });
      await schema.bulkInsert('migrated', [{ id: 1 }]);
    },
    transaction: (work, isolation) =>
      sequelize.transaction({ isolationLevel: isolation?.toUpperCase() }, (tx) =>
        work(operations(sequelize, tx)),
      ),
    close: () => sequelize.close(),
  };
}

const sequelizeOn = (dialect, { createSequelizeHooks }) => ({
  name: 'Sequelize',
  async onPool(pool) {
    const [database, hooks] = [await databaseOf(pool), createSequelizeHooks(pool)];
    return withModels(new Sequelize({ ...options, dialect, database, hooks }));
  },
  onOwnPool: (url) => withModels(new Sequelize(url, { ...options })),
});

export const sequelizeOnPostgres = sequelizeOn('postgres', postgres);
export const sequelizeOnMysql = {
  ...sequelizeOn('mysql', mysql),
  connectsWith: { flags: ['-FOUND_ROWS'] },
};
