import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll } from 'vitest';

// Inside the checkout, where the generated client finds its runtime.
const OUTPUT = join(import.meta.dirname, 'dist');

const schemaFor = (provider: string) => `
generator client {
  provider = "prisma-client"
  output   = "./client"
}
datasource db {
  provider = "${provider}"
}
model item {
  id Int @id
  n  Int
}`;

/** A client for a table `item (id, n)`, generated for the tests of one `describe`. */
export function usePrisma(provider: 'postgresql' | 'mysql') {
  const generated = { PrismaClient: undefined as any };
  let dir: string;
  beforeAll(async () => {
    mkdirSync(OUTPUT, { recursive: true });
    dir = mkdtempSync(join(OUTPUT, 'prisma-'));
    const schema = join(dir, 'schema.prisma');
    writeFileSync(schema, schemaFor(provider));
    // Generating a client needs no engine, and with these Prisma fetches nothing.
    const env = { ...process.env, PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
    await promisify(execFile)('npx', ['--no', 'prisma', 'generate', '--no-hints', '--schema', schema], {
      env,
      cwd: dir,
    });
    generated.PrismaClient = (await import(join(dir, 'client/client.ts'))).PrismaClient;
  }, 120_000);
  afterAll(() => rmSync(dir, { recursive: true, force: true }));
  return generated;
}
