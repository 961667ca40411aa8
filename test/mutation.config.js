import { fileURLToPath } from 'node:url';
import base from '../vitest.config.js';

// Stryker runs these once for each mutant, so it gets the quick ones, in one shared worker.
export default {
  ...base,
  root: fileURLToPath(new URL('..', import.meta.url)),
  test: {
    ...base.test,
    include: [
      'test/policies/*.test.ts',
      'test/classification/{shapes,headers,lookalikes}.test.ts',
      'test/properties/state-machines.test.ts',
      'test/providers/options.test.ts',
      'test/registry/registry.test.ts',
    ],
    isolate: false,
    testTimeout: 3000,
  },
};
