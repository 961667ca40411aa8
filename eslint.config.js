import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

// Imports point down this list, never up. See docs/architecture.md.
const LAYERS = [
  ['health', 'inbound', 'outbound', 'grpc', 'otel', 'redis', 'fleet', 'idempotency', 'store', 'testing'],
  ['decorators'],
  ['interceptor'],
  ['registry'],
  ['retry', 'fallback', 'deadline', 'bulkhead'],
  ['breaker'],
  ['context'],
  ['outcome'],
  ['support'],
];

const layerRules = LAYERS.map((folders, depth) => ({
  files: folders.map((folder) => `lib/${folder}/**`),
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          {
            regex: `^\\.\\./(${['index', 'breakwater', ...LAYERS.slice(0, depth).flat()].join('|')})[./]`,
            message: 'Imports point down the layers.',
          },
          { regex: '^(@nestjs/[^/]+|rxjs)/', message: 'Use only the public API of Nest and RxJS.' },
        ],
      },
    ],
  },
}));

export default defineConfig(
  { ignores: ['**/dist', 'coverage', 'reports', '.stryker-tmp'] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    rules: {
      // TypeScript checks names, and knows the globals of each environment.
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  {
    files: ['{lib,sample-app,bench}/**/*.ts'],
    rules: { '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }] },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-explicit-any': 'off' } },
  layerRules,
);
