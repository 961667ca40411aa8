// Builds dist/esm and dist/cjs. Jest cannot require an ES module, so CommonJS apps need their own copy.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { ASSETS } from '../lib/dashboard/page-assets.js';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const compile = (...flags) =>
  execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', ...flags], { stdio: 'inherit' });

rmSync('dist', { recursive: true, force: true });
compile();
compile('--module', 'commonjs', '--moduleResolution', 'bundler', '--outDir', 'dist/cjs');
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');

const assets = JSON.stringify(ASSETS, undefined, 2);
writeFileSync('dist/esm/dashboard/page-assets.js', `export const ASSETS = ${assets};\n`);
writeFileSync('dist/cjs/dashboard/page-assets.js', `exports.ASSETS = ${assets};\n`);
