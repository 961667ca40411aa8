import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { build } from 'rolldown';

const ROOT = resolve(import.meta.dirname, '../..');
const OWN_NAME = /^nestjs-breakwater(\/\w+)?$/;

// The compiler's helpers for decorators are not installed, so they stay inside.
const isPackage = (id: string) => /^(node:|@?[a-z])/.test(id) && !id.startsWith('@oxc-project/') && !OWN_NAME.test(id);

const ownSource = {
  name: 'own source',
  resolveId: (id: string) => (OWN_NAME.test(id) ? id.replace(OWN_NAME, `${join(ROOT, 'lib')}$1/index.ts`) : null),
};

/** Bundles entries with today's source of the library, apart from `dist/`, which may be stale or being rebuilt. */
export async function bundle(entries: Record<string, string>) {
  const parent = join(ROOT, 'test/support/dist');
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(parent, 'bundle-'));
  await build({
    input: Object.fromEntries(Object.entries(entries).map(([name, source]) => [name, join(ROOT, source)])),
    platform: 'node',
    external: isPackage,
    plugins: [ownSource],
    output: { dir: folder, keepNames: true },
  });
  return { folder, remove: () => rmSync(folder, { recursive: true, force: true }) };
}

export async function buildProgram(program: string) {
  const { folder, remove } = await bundle({ program });
  return { script: join(folder, 'program.js'), remove };
}
