const cleanups: (() => unknown)[] = [];

/** Runs after the test, last registered first, on the real clock. */
export function afterTest(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

export async function runCleanups() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}
