// Loading this entry is its whole effect. It must come before the classes, whose decorators look for the stand-in.
import { unitTests } from '../core/decorators/ownership.js';
import { runPlainBody } from './plain-body.js';

unitTests.standIn = runPlainBody;
