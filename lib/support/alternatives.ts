/** Lays `upper` over `lower`. Of each pair of options only one may be set, so naming one drops the other. */
export function overlayAlternatives<Given extends object>(
  lower: Given,
  upper: Given,
  pairs: readonly (readonly [keyof Given & string, keyof Given & string])[],
  errorForBoth: (one: string, other: string) => Error,
): Given {
  const merged = { ...lower, ...upper };
  for (const [one, other] of pairs) {
    if (one in upper && other in upper) throw errorForBoth(one, other);
    if (one in upper) delete merged[other];
    if (other in upper) delete merged[one];
  }
  return merged;
}
