import { startTests } from '@vitest/runner';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { inject, TestRunner } from 'vitest';
import { isLeftHanging } from '../../test/left-hanging.js';

/** Instrumented code reads its switches here, and notes what it reaches. */
const stryker = (globalThis.__stryker__ ??= {});
const now = performance.now.bind(performance);
const MODULE = 'module';
const FILE = 'file';

/** Vitest's runner, made to stay alive and run what it is sent: loading Nest again would cost more than the tests do. */
export default class Worker extends TestRunner {
  #run;

  async onBeforeCollect() {
    if (this.#run) return;
    // Vitest's own listeners would report to a run that never ends.
    for (const event of ['uncaughtException', 'unhandledRejection'])
      process.removeAllListeners(event).on(event, (error) => {
        if (!isLeftHanging(error)) this.#fail(`${event}: ${error}`);
      });
    this.onTaskUpdate = this.onCollectStart = this.onCollected = undefined;
    const socket = connect(inject('socket'));
    socket.write(`${process.pid}\n`);
    for await (const line of createInterface({ input: socket }))
      socket.write(`${JSON.stringify(await this.#serve(JSON.parse(line)))}\n`);
    process.kill(process.pid);
  }

  async #serve({ file, testIds, mutant, timeoutMs, measure }) {
    this.#run = { passed: [] };
    this.cancelRun = false;
    this.measure = measure;
    Object.assign(this.config, { testTimeout: timeoutMs, hookTimeout: timeoutMs });
    Object.assign(stryker, { activeMutant: mutant, hitCount: 0, currentTestId: MODULE });
    await import('reflect-metadata');
    await import('nestjs-breakwater').catch((error) => this.#fail(`import: ${error}`));
    stryker.currentTestId = FILE;
    const [{ result }] = await startTests([{ filepath: `${this.config.root}/${file}`, testIds }], this);
    if (result?.state === 'fail') this.#fail(`${file}: ${result.errors?.[0]?.message}`);
    const reached = { module: this.#takeReached(MODULE), file: this.#takeReached(FILE) };
    return { ...this.#run, hits: stryker.hitCount, ...(measure && { reached }) };
  }

  #takeReached(name) {
    const { perTest = {} } = stryker.mutantCoverage ?? {};
    const ids = Object.keys(perTest[name] ?? {});
    delete perTest[name];
    return ids;
  }

  #fail(reason, testId) {
    this.#run.failure ??= { reason, testId };
    this.cancelRun = !this.measure;
  }

  importFile(path) {
    // As a setup file, it is evaluated again.
    return super.importFile(path, 'setup');
  }

  onBeforeTryTask(test) {
    super.onBeforeTryTask(test);
    this.startedAt = now();
    if (this.measure) stryker.currentTestId = test.id;
  }

  onAfterRunTask(test) {
    super.onAfterRunTask(test);
    stryker.currentTestId = FILE;
    const { id, name, result } = test;
    if (result.state === 'fail') this.#fail(`${name}: ${result.errors[0].message}`, id);
    if (result.state === 'pass' && this.measure)
      this.#run.passed.push({ id, ms: now() - this.startedAt, reached: this.#takeReached(id) });
  }
}
