import { eq, sql } from 'drizzle-orm';
import knex from 'knex';
import { Kysely, sql as kyselySql } from 'kysely';
import { DataTypes, Sequelize } from 'sequelize';
import { DataSource, EntitySchema } from 'typeorm';
import type { Items, SqlClient } from './sql-contract.js';
import { closing } from './sql-subject.js';

/** Each reads as applications do, with counts, pages and joins, so that the SQL it generates is put to the test. */
const clientOf = (db: any, itemsOf: (db: any) => Items, transaction: (work: any) => Promise<unknown>): SqlClient => ({
  ...itemsOf(db),
  transaction: (work) => transaction((tx: unknown) => work(itemsOf(tx))),
});

export async function typeorm(options: any) {
  const Item = new EntitySchema<any>({
    name: 'item',
    columns: { id: { type: Number, primary: true }, n: { type: Number } },
  });
  const source = closing(await new DataSource({ ...options, entities: [Item] }).initialize(), (it) => it.destroy());
  const itemsOf = (manager: any): Items => ({
    insert: (id) => manager.insert(Item, { id, n: 1 }),
    read: async (id) => {
      await manager.existsBy(Item, { id });
      await manager.createQueryBuilder(Item, 'a').leftJoin(Item, 'b', 'b.n = a.id').skip(1).take(1).getManyAndCount();
    },
    raw: (text) => manager.query(text),
  });
  return clientOf(source.manager, itemsOf, (work) => source.transaction(work));
}

export function sequelize(url: string, max: number) {
  const db = closing(new Sequelize(url, { logging: false, pool: { max } }), (it) => it.close());
  const Item = db.define('item', { n: DataTypes.INTEGER }, { tableName: 'item', timestamps: false });
  const itemsOf = (transaction: any): Items => ({
    insert: (id) => Item.create({ id, n: 1 }, { transaction }),
    read: (id) => Item.findAndCountAll({ where: { id: [id, 0] }, limit: 1, transaction }),
    raw: (text) => db.query(text, { transaction }),
  });
  return clientOf(undefined, itemsOf, (work) => db.transaction(work));
}

export function knexOn(client: string, connection: string, max: number) {
  const db = closing(knex({ client, connection, pool: { min: 0, max } }), (it) => it.destroy());
  const itemsOf = (on: any): Items => ({
    insert: (id) => on('item').insert({ id, n: 1 }),
    read: (id) => on('item').countDistinct('n').whereIn('id', [id]).whereExists(on('item')),
    raw: (text) => on.raw(text),
  });
  return clientOf(db, itemsOf, (work) => db.transaction(work));
}

export function kysely(dialect: any) {
  const db = new Kysely<any>({ dialect });
  const itemsOf = (on: Kysely<any>): Items => ({
    insert: (id) => on.insertInto('item').values({ id, n: 1 }).execute(),
    read: (id) =>
      on
        .with('found(id)', (query) => query.selectFrom('item').select('id').where('id', '=', id))
        .selectFrom('found')
        .select(({ fn }) => fn.countAll().as('n'))
        .execute(),
    raw: (text) => kyselySql.raw(text).execute(on),
  });
  return clientOf(db, itemsOf, (work) => db.transaction().execute(work));
}

export function drizzleOn(db: any, item: any) {
  const itemsOf = (on: any): Items => ({
    insert: (id) => on.insert(item).values({ id, n: 1 }),
    read: (id) =>
      on
        .select({ id: item.id, all: on.$count(item) })
        .from(item)
        .where(eq(item.id, id)),
    raw: (text) => on.execute(sql.raw(text)),
  });
  return clientOf(db, itemsOf, (work) => db.transaction(work));
}

export function prismaOn(PrismaClient: any, adapter: unknown) {
  const transactionOptions = { maxWait: 30_000, timeout: 30_000 };
  const db = closing(new PrismaClient({ adapter, transactionOptions }), (it) => it.$disconnect());
  const itemsOf = (on: any): Items => ({
    insert: (id) => on.item.createMany({ data: { id, n: 1 } }),
    read: (id) => Promise.all([on.item.findUnique({ where: { id } }), on.item.count()]),
    raw: (text) => on.$executeRawUnsafe(text),
  });
  return { db, ...clientOf(db, itemsOf, (work) => db.$transaction(work)) };
}
