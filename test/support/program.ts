import { fork } from 'node:child_process';
import { buildProgram } from './build.js';
import { afterTest } from './cleanup.js';
import { stopProcess } from './processes.js';

/** A program that tests run as processes. Give `build` to `beforeAll`. Each process ends with its test. */
export function programAt(source: string) {
  let script: string;
  return {
    async build() {
      const built = await buildProgram(source);
      script = built.script;
      return built.remove;
    },
    start(settings: object) {
      const child = fork(script, [JSON.stringify(settings)], { execArgv: [] });
      afterTest(() => stopProcess(child));
      return child;
    },
  };
}
