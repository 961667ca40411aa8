/** Where the shop's dependencies listen. A class, so that it is its own injection token. */
export abstract class ServiceUrls {
  abstract readonly payments: string;
  abstract readonly search: string;
}
