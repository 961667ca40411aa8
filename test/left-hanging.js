/** Tests leave calls hanging with no one waiting on them, and `test/support/app.ts` has `close()` cancel those at once. */
export const isLeftHanging = (error) => error?.limit === 'the shutdown’s timeout of 0 ms';
