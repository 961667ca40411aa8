import 'reflect-metadata';
import { Logger } from '@nestjs/common';
import { afterEach, aroundEach, beforeEach, vi } from 'vitest';
import { runCleanups } from './cleanup.js';
import { logs, recordingLogger } from './logs.js';
import { runAsOwner } from './own-timers.js';

aroundEach(runAsOwner);

beforeEach(() => {
  logs.length = 0;
  Logger.overrideLogger(recordingLogger);
});

afterEach(async () => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  await runCleanups();
});
