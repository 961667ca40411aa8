// Builds dist/esm and dist/cjs. Jest cannot require an ES module, so CommonJS apps need their own copy.
// Each is bundled, since loading some 250 small modules takes longer than all the rest of a boot.
// So is the part of zod that is used, which saves loading all of it. It stays a dependency for its types.
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { build } from 'rolldown';
import { ASSETS } from '../lib/dashboard/page-assets.js';

const COMPILED = 'dist/compiled';
const { resolve } = createRequire(import.meta.url);
const tsc = resolve('typescript/bin/tsc');
const entries = Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports)
  .flatMap(({ import: path }) => path ?? [])
  .map((path) => path.replace(/^\.\/dist\/esm\/|\.js$/g, ''))
  // So that the package check can hold it against each version of Nest.
  .concat('support/nest-internals');

const ownedBySubpath = /compiled[\\/](dashboard|grpc|jobs|otel|redis|testing)[\\/]/;

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, [tsc, '-p', 'tsconfig.build.json', '--outDir', COMPILED], { stdio: 'inherit' });
writeFileSync(
  `${COMPILED}/dashboard/page-assets.js`,
  `export const ASSETS = ${JSON.stringify(ASSETS, undefined, 2)};\n`,
);

for (const format of ['esm', 'cjs']) {
  await build({
    input: Object.fromEntries(entries.map((entry) => [entry, `${COMPILED}/${entry}.js`])),
    platform: 'node',
    // These comments would hold the paths of the machine that builds it.
    experimental: { attachDebugInfo: 'none' },
    external: (id) => /^(node:|@?[a-z][\w-]*(\/|$))/.test(id) && !id.startsWith(COMPILED) && id !== 'zod/mini',
    output: {
      format,
      dir: `dist/${format}`,
      chunkFileNames: 'shared/[name].js',
      // Each file costs a resolution and a compilation, so all that the main entry needs is in one.
      codeSplitting: { groups: [{ name: 'core', test: (id) => !ownedBySubpath.test(id), minShareCount: 2 }] },
      keepNames: true,
      comments: false,
      minifyInternalExports: false,
    },
  });
  cpSync(COMPILED, `dist/${format}`, { recursive: true, filter: (path) => !path.endsWith('.js') });
}
cpSync(resolve('zod/package.json').replace(/package\.json$/, 'LICENSE'), 'dist/LICENSE.zod');
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
rmSync(COMPILED, { recursive: true });
