import { common, mocking } from '../vitest.config.js';

/** What `npm run test:mutation` mutates. */
export const MUTATED =
  /^lib\/(core|policies|classify|effects|idempotency|context|registry|transports)\/|^lib\/nest\/resilience\.interceptor\.ts$/;

// The tests that run in one process, which they share.
export default {
  ...common,
  test: {
    ...common.test,
    include: ['test/**/*.test.ts'],
    exclude: [
      ...mocking,
      '**/node_modules/**',
      'test/{sample-app,sources}/**',
      'test/*/{processes,redis,bullmq}.test.ts',
      'test/clients/{mariadb,postgres,transactions}.test.ts',
      'test/jobs/deploy.test.ts',
      'test/unprotected/{brokers,databases}.test.ts',
      'test/otel/alerts.test.ts',
      'test/dashboard/page.test.ts',
      // Each of their tests would take most of a mutant's time.
      'test/properties/faults.test.ts',
      'test/services/{layers,shedding}.test.ts',
    ],
    // The other files skip what needs a program that is not on the PATH.
    env: { PATH: '', CI: '' },
    tagsFilter: ['!slow'],
  },
};
