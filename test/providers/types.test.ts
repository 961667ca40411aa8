import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, it } from 'vitest';

const PRELUDE = `
import { applyDecorators } from '@nestjs/common';
import { Observable, of } from 'rxjs';
import { BreakwaterModule, Bulkhead, CircuitBreaker, Deadline, DependencyRegistry, Fallback, Retry } from '../../lib/index.js';
declare const registry: DependencyRegistry;`.split('\n');

const ACCEPTED = [
  `class A { @Retry() async a() { return 1; } @Deadline(5) b() { return of(1); } }`,
  `class B { @Retry() a(): PromiseLike<number> { return Promise.resolve(1); } @Bulkhead('x') b(): any {} }`,
  `class C { @CircuitBreaker() async a<T>(x: T): Promise<T> { return x; } @Retry() b(): Promise<1> | Observable<1> { return of(1); } }`,
  `class D { @Retry({ idempotencyKey: (o: { id: string }) => o.id }) @Fallback((e: Error, o: { id: string }) => o.id) async a(o: { id: string }) {} }`,
  `class E { @Fallback(function (this: E) { return this.x; }) async a() {} x = 1; }`,
  `const Guarded = () => applyDecorators(Retry(), CircuitBreaker('x'), Deadline(5));`,
  `BreakwaterModule.forRoot({ defaults: { bulkhead: { limit: process.env.LIMIT } } });`,
  `const p: Promise<number> = registry.execute('x', async () => 1, { retry: true });`,
  `const o: Observable<number> = registry.execute('x', () => of(1));`,
];

const REJECTED = [
  `class S { @Retry() a(): number { return 1; } }`,
  `class T { @Deadline(5) a() {} }`,
  `class U { @Retry({ atempts: 3 }) async a() {} }`,
  `class V { @Retry({ backoff: 'linear' }) async a() {} }`,
  `class W { @Retry() a = async () => 1; }`,
  `BreakwaterModule.forRoot({ defaults: { retry: { idempotent: true } } });`,
  `registry.execute('x', () => 1);`,
];

it('the types accept what works and reject what cannot', { tags: 'slow', timeout: 120_000 }, () => {
  const lines = [...PRELUDE, ...ACCEPTED, ...REJECTED];
  const file = fileURLToPath(new URL('snippets.ts', import.meta.url));
  const options = { strict: true, experimentalDecorators: true, module: ts.ModuleKind.NodeNext, types: ['node'] };
  const host = ts.createCompilerHost(options);
  const { readFile } = host;
  host.readFile = (name) => (name === file ? lines.join('\n') : readFile(name));
  const program = ts.createProgram([file], options, host);
  const source = program.getSourceFile(file)!;
  const failing = program
    .getSemanticDiagnostics(source)
    .map(({ start }) => lines[source.getLineAndCharacterOfPosition(start!).line]);
  expect([...new Set(failing)]).toEqual(REJECTED);
});
