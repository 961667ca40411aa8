import { flag, type Flag, optionsOf, orFlag, type Schema } from '../../support/options.js';

/** How the library treats database and broker clients. */
export interface DriversOptions {
  /** Cancels a PostgreSQL or MySQL statement that is running when its attempt times out. Default false. */
  cancelStatements?: Flag;
}

export type GivenDrivers = boolean | { cancelStatements?: boolean };

export const driversSchema: Schema<GivenDrivers> = orFlag(optionsOf({ cancelStatements: flag }));
