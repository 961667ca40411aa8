export const refused = () => Object.assign(new Error('refused'), { code: 'ECONNREFUSED', syscall: 'connect' });
export const connectionReset = () => Object.assign(new Error('reset'), { code: 'ECONNRESET', syscall: 'read' });
export const httpError = (status: number, headers: Record<string, string> = {}) =>
  Object.assign(new Error(`status ${status}`), { response: { status, headers } });
