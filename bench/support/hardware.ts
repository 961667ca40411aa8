import { arch, availableParallelism, cpus, totalmem, type } from 'node:os';

/** The machine and runtime in one line, to stand beside any figure measured on them. */
export function hardwareLine(): string {
  const processor = cpus()[0]?.model.trim() ?? 'unknown processor';
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${processor}, ${availableParallelism()} cores, ${memory}, ${type()} ${arch()}, Node ${process.versions.node}`;
}
