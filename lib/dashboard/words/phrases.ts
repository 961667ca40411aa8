export function present(...parts: (string | number | false | undefined)[]): string[] {
  return parts.filter(Boolean).map(String);
}

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });

export const figure = (count: number): string => whole.format(count);

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function span(ms: number): string {
  const seconds = Math.ceil(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** The first few by name. */
export function listed(names: string[], most = 3): string {
  return present(names.slice(0, most).join('; '), names.length > most && `and ${names.length - most} more`).join(' ');
}
