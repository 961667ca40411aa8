/** Prints what was measured, and stops the story at the first figure that does not bear it out. */
export class Narrator {
  private acts = 0;

  constructor(private readonly print: (line: string) => void) {}

  act(title: string): void {
    this.print(`\n${++this.acts}. ${title}`);
  }

  report(label: string, measured: string | number, isAsTold: boolean): void {
    this.print(`   ${isAsTold ? '✓' : '✗'} ${label.padEnd(44)} ${measured}`);
    if (!isAsTold) throw new Error(`Unexpected: ${label}: ${measured}`);
  }
}
