import { connect, type Socket } from 'node:net';

/** Sends bare GET requests. `node:http` would cost as much as the server's refusals do. */
export class Client {
  private readonly idle: Socket[] = [];

  constructor(
    private readonly url: URL,
    private readonly keepsAlive: boolean,
    private readonly timeoutMs: number,
  ) {}

  /** Gives the status, or 0 if none came in time. Every response here fits in one packet. */
  get(path: string): Promise<number> {
    const socket = this.idle.pop() ?? connect(Number(this.url.port), this.url.hostname).on('error', () => undefined);
    socket.write(`GET ${path} HTTP/1.1\r\nhost: bench\r\n${this.keepsAlive ? '' : 'connection: close\r\n'}\r\n`);
    return new Promise((resolve) => {
      const end = (status: number): void => {
        clearTimeout(timer);
        if (status > 0 && this.keepsAlive) this.idle.push(socket);
        else socket.destroy();
        resolve(status);
      };
      const timer = setTimeout(end, this.timeoutMs, 0);
      socket.once('data', (data) => end(Number(data.toString('latin1', 9, 12))));
    });
  }

  close(): void {
    for (const socket of this.idle) socket.destroy();
  }
}
