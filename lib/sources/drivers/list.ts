import { MARIADB_BUILDS } from '../mysql/mariadb.js';
import { mysql2 } from '../mysql/mysql2.js';
import { pg, pgPool } from '../postgres/pg.js';
import { POSTGRES_JS_BUILDS, POSTGRES_JS_CHANNELS, spotPostgresJs } from '../postgres/postgres-js.js';
import { PRISMA_BUILDS, spotPrisma } from '../prisma/prisma.js';
import type { ChannelListeners, ClientSpotter, PatchedDriver } from './driver.js';
import { STORE_CHANNELS, STORE_DRIVERS } from './stores.js';

export const PATCHED_DRIVERS: readonly PatchedDriver[] = [
  pg,
  pgPool,
  ...POSTGRES_JS_BUILDS,
  mysql2,
  ...MARIADB_BUILDS,
  ...PRISMA_BUILDS,
  ...STORE_DRIVERS,
];

export const DRIVER_CHANNELS: readonly ChannelListeners[] = [POSTGRES_JS_CHANNELS, ...STORE_CHANNELS];

export const CLIENT_SPOTTERS: readonly ClientSpotter[] = [spotPostgresJs, spotPrisma];
