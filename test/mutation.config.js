import { common, mocking } from '../vitest.config.js';

// Stryker runs these once for each mutant, so it gets the quick ones, in one shared worker.
export default {
  ...common,
  test: {
    ...common.test,
    include: [
      'test/policies/*.test.ts',
      'test/classification/{shapes,headers,lookalikes}.test.ts',
      'test/properties/state-machines.test.ts',
      'test/providers/options.test.ts',
      'test/registry/registry.test.ts',
    ],
    exclude: mocking,
    tagsFilter: ['!slow'],
    isolate: false,
    testTimeout: 3000,
  },
};
