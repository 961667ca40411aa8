import { resolve } from 'node:path';
import ts from 'typescript';

// What `nest new` sets, with every strict check on.
const OPTIONS = {
  target: ts.ScriptTarget.ES2023,
  lib: ['lib.es2023.d.ts'],
  module: ts.ModuleKind.NodeNext,
  moduleDetection: ts.ModuleDetectionKind.Force,
  types: ['node'],
  strict: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  isolatedModules: true,
  skipLibCheck: true,
  noEmit: true,
};

/** One message for each compile error, by page and line. */
export function compileErrors(examples) {
  // Each example poses as a file inside the package, so that the package's own name resolves to dist.
  const files = new Map(examples.map((example) => [fileNameOf(example), example]));
  const host = ts.createCompilerHost(OPTIONS);
  const { readFile } = host;
  host.readFile = (name) => files.get(name)?.code ?? readFile(name);
  const program = ts.createProgram([...files.keys()], OPTIONS, host);

  return ts.getPreEmitDiagnostics(program).map(({ file, start, code, messageText }) => {
    const message = `TS${code}: ${ts.flattenDiagnosticMessageText(messageText, '\n  ')}`;
    if (!file) return message;
    const { path, firstLine } = files.get(file.fileName) ?? { path: file.fileName, firstLine: 1 };
    return `${path}:${firstLine + file.getLineAndCharacterOfPosition(start).line}: ${message}`;
  });
}

function fileNameOf({ path, firstLine }) {
  return `${resolve(path).replaceAll('\\', '/')}.${firstLine}.ts`;
}
