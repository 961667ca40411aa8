import { deepStrictEqual } from 'node:assert';
import { existsSync, readFileSync } from 'node:fs';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { BreakwaterModule, currentCall, Retry } from 'nestjs-breakwater';
import { withPolicies } from 'nestjs-breakwater/testing';

@Injectable()
class Flaky {
  @Retry({ idempotent: true, delayMs: 1 })
  async attemptThatWorks() {
    const attempt = currentCall()?.attempt;
    if (attempt !== 3) throw new Error('Not yet');
    return attempt;
  }
}

@Module({ imports: [BreakwaterModule.forRoot()], providers: [Flaky] })
class AppModule {}

async function main() {
  process.exitCode = 1;
  const { peerDependenciesMeta } = JSON.parse(readFileSync('node_modules/nestjs-breakwater/package.json', 'utf8'));
  const optionalPeersHere = Object.keys(peerDependenciesMeta).filter((name) => existsSync(`node_modules/${name}`));
  deepStrictEqual(optionalPeersHere, []);

  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  deepStrictEqual(await app.get(Flaky).attemptThatWorks(), 3);
  deepStrictEqual(await withPolicies(new Flaky()).attemptThatWorks(), 3);
  await app.close();
  process.exitCode = 0;
}

void main();
