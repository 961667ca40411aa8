/** The words of a list, in upper case. */
export const wordsOf = (list: string): ReadonlySet<string> => new Set(list.toUpperCase().trim().split(/\s+/));
