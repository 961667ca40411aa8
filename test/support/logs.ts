export const logs: { level: string; message: string; context: unknown }[] = [];

const record =
  (level: string) =>
  (message: unknown, ...rest: unknown[]) =>
    void logs.push({ level, message: String(message), context: rest.at(-1) });

export const recordingLogger = { log: record('log'), warn: record('warn'), error: record('error') };

/** The lines that the library itself logged. */
export const ourLogs = () => logs.filter(({ context }) => context === 'Breakwater').map(({ message }) => message);
