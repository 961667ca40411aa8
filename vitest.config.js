import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { isLeftHanging } from './test/left-hanging.js';

const root = import.meta.dirname;

/** What `npm run test:quick` runs. No test in them may need an installed server or a browser. */
const QUICK_FOLDERS = ['classification', 'core', 'policies', 'providers', 'registry'];
const quick = QUICK_FOLDERS.map((folder) => `test/${folder}/**/*.test.ts`);

const CHANGES_MODULES = /\bvi\.(mock|doMock|resetModules)\(|nestjs-breakwater\/testing\/setup/;

/** A file that replaces or reloads a module, or loads the unit tests' set-up, cannot share a process. */
export const mocking = QUICK_FOLDERS.flatMap((folder) =>
  readdirSync(join(root, 'test', folder), { recursive: true }).map((name) => `test/${folder}/${name}`),
).filter((file) => file.endsWith('.test.ts') && CHANGES_MODULES.test(readFileSync(join(root, file), 'utf8')));

export const common = defineConfig({
  root,
  resolve: {
    // Tests import the package by its name, as users do, and get the source.
    alias: [
      { find: 'nestjs-breakwater/testing/setup', replacement: join(root, 'lib/testing/setup.ts') },
      { find: /^nestjs-breakwater(\/\w+)?$/, replacement: `${join(root, 'lib')}$1/index.ts` },
    ],
  },
  test: {
    setupFiles: ['test/support/setup.ts'],
    tags: [{ name: 'slow', description: 'It takes a second or so, and the quick command leaves it out.' }],
    testTimeout: 30_000,
    hookTimeout: 60_000,
  },
});

const project = (name, test) => ({ ...common, test: { ...common.test, name, ...test } });

export default defineConfig({
  test: {
    // The default keeps a core free, which is half of a small machine.
    maxWorkers: '100%',
    onUnhandledError: (error) => !isLeftHanging(error),
    // They start in the order of their names, so short files fill the time while the last long one ends.
    projects: [
      project('integration', { include: ['test/**/*.test.ts'], exclude: [...quick, '**/node_modules/**'] }),
      // Loading Nest and the library takes longer than most of these files do, so each worker does it once.
      project('quick', { include: quick, exclude: mocking, isolate: false }),
      project('quick-isolated', { include: mocking }),
    ],
  },
});
