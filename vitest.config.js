import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const lib = fileURLToPath(new URL('lib', import.meta.url));

export default defineConfig({
  resolve: {
    // Tests import the package by its name, as users do, and get the source.
    alias: [
      { find: 'nestjs-breakwater/testing/setup', replacement: `${lib}/testing/setup.ts` },
      { find: /^nestjs-breakwater(\/\w+)?$/, replacement: `${lib}$1/index.ts` },
    ],
  },
  test: {
    include: ['test/**/*.test.ts'],
    setupFiles: ['test/support/setup.ts'],
    testTimeout: 30_000,
    hookTimeout: 60_000,
  },
});
