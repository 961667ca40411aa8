/** Monotonic milliseconds that all processes on the machine agree on. */
export function machineMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}
