// Compares each entry's declarations in dist with its report in docs/api. With --update, rewrites the reports.
import { mkdirSync, readFileSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import ts from 'typescript';

/** Public types are derived from the list of policies, so the report shows it though the package does not export it. */
const POLICY_LIST =
  /^(Listed|Breaker|Budget|Bulkhead|Cache|Deadline|Failover|Fallback|Hedge|RateLimit|Retry|Waiting)Types$/;

const { update } = parseArgs({ options: { update: { type: 'boolean', default: false } } }).values;
const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.entries(manifest.exports)
  .filter(([, target]) => target.import)
  .map(([path, target]) => ({
    name: path === '.' ? manifest.name : basename(path),
    declarations: resolve(target.import.replace(/\.js$/, '.d.ts')),
  }));
const mainExports = namesExportedBy(entries.find(({ name }) => name === manifest.name).declarations);

mkdirSync('docs/api', { recursive: true });
const failed = entries.filter((entry) => !extract(entry)).map(({ name }) => name);
if (failed.length > 0) {
  console.error(`Failed: ${failed.join(', ')}. If a change to the API is meant, run: npm run check:api -- --update`);
  process.exitCode = 1;
}

function extract(entry) {
  const options = { localBuild: update, printApiReportDiff: !update, messageCallback: allowTypesOfMainEntry };
  return Extractor.invoke(configOf(entry), options).succeeded;
}

/** Any other type that the API mentions and does not export is an internal that has leaked. */
function allowTypesOfMainEntry(message) {
  const name = message.messageId === 'ae-forgotten-export' && /"(\w+)"/.exec(message.text)[1];
  const isBanner = ['console-preamble', 'console-compiler-version-notice'].includes(message.messageId);
  if (mainExports.has(name) || POLICY_LIST.test(name) || isBanner) message.logLevel = 'none';
}

function namesExportedBy(file) {
  const program = ts.createProgram([file], { module: ts.ModuleKind.NodeNext, types: [] });
  const checker = program.getTypeChecker();
  const symbols = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)));
  return new Set(symbols.map(({ name }) => name));
}

function configOf({ name, declarations }) {
  const compilerOptions = { target: 'es2023', module: 'nodenext', types: ['node'], strict: true, skipLibCheck: true };
  return ExtractorConfig.prepare({
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve('.'),
      mainEntryPointFilePath: declarations,
      compiler: { overrideTsconfig: { compilerOptions, files: [declarations] } },
      newlineKind: 'lf',
      apiReport: {
        enabled: true,
        includeForgottenExports: name === manifest.name,
        reportFileName: name,
        reportFolder: resolve('docs/api'),
        reportTempFolder: resolve('reports/api'),
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: {
          default: { logLevel: 'error' },
          'ae-missing-release-tag': { logLevel: 'none' },
          'ae-undocumented': { logLevel: 'none' },
        },
      },
    },
  });
}
