import { z } from 'zod';

const PORT = 'PORT must be a whole number from 0 to 65535, such as PORT=3001. 0 takes any free port.';
const REDIS_URL = 'REDIS_URL must be a URL such as redis://127.0.0.1:6379. Unset it to run in memory.';
const DATABASE_URL = 'DATABASE_URL must be a URL such as postgres://user@127.0.0.1/shop. Unset it to embed a database.';

const portSchema = z.coerce.number(PORT).int(PORT).min(0, PORT).max(65_535, PORT).default(3000);
const redisUrlSchema = z.url({ protocol: /^rediss?$/, error: REDIS_URL }).optional();
const databaseUrlSchema = z.url({ protocol: /^postgres(ql)?$/, error: DATABASE_URL }).optional();

/** `PORT`. Default 3000. */
export const readPort = (): number => read('PORT', portSchema);

/** `REDIS_URL`. Default: none. */
export const readRedisUrl = (): string | undefined => read('REDIS_URL', redisUrlSchema);

/** `DATABASE_URL`. Default: none. */
export const readDatabaseUrl = (): string | undefined => read('DATABASE_URL', databaseUrlSchema);

/** An empty variable counts as unset, and a bad one throws with its remedy. */
function read<Value>(name: string, schema: z.ZodType<Value>): Value {
  const { data, error } = schema.safeParse(process.env[name] || undefined);
  if (error) throw new Error(error.issues[0]?.message);
  return data;
}
