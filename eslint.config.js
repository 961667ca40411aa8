import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

/** Algorithms, tables and stored formats, which need no application. Tests reach the rest as users do. */
const PURE_MODULES = [
  'classify/(classify|headers|retry-after)',
  'core/wait-queue',
  'dashboard/recording/histogram',
  'effects/keys/slots',
  'idempotency/(body-hash|caller|credentials|describe-user|digest|format-1|multipart-hash|payload)',
  'policies/bulkhead/bulkhead',
  'policies/rate-limit/(sliding-window|learning/quota-headers)',
  'policies/retry/backoff',
  'redis/server[.]lua',
  'support/outcome-window',
  'transports/inbound/(request-headers|shedding/overload|shedding/start-rate)',
];
const INTERNAL = `^(\\.\\./)+lib/(?!(${PURE_MODULES.join('|')})\\.js$)`;
const INTERNAL_MESSAGE = 'Import nestjs-breakwater or one of its subpaths. Only pure modules are tested directly.';
const INTERNAL_PATH = `Literal[value=/${INTERNAL.replaceAll('/', '\\x2f')}/]`;

export default defineConfig(
  { ignores: ['**/dist', 'coverage', 'reports'] },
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
  {
    files: ['test/**'],
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      'no-restricted-imports': ['error', { patterns: [{ regex: INTERNAL, message: INTERNAL_MESSAGE }] }],
      'no-restricted-syntax': [
        'error',
        {
          selector: `:matches(ImportExpression, CallExpression[callee.object.name='vi']) > ${INTERNAL_PATH}`,
          message: INTERNAL_MESSAGE,
        },
      ],
    },
  },
  {
    // Names and keys come from outside, and must stay text.
    files: ['lib/dashboard/page/**'],
    rules: {
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({ property, message: 'Use setText.' })),
      ],
    },
  },
  {
    files: ['lib/**'],
    rules: {
      'no-restricted-imports': [
        'error',
        { patterns: [{ regex: '^(@nestjs/[^/]+|rxjs)/', message: 'Use only the public API of Nest and RxJS.' }] },
      ],
    },
  },
);
