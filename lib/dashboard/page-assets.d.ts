/** The files of `page/` as text, with its scripts bundled into one. */
export const ASSETS: Readonly<Record<'html' | 'script' | 'style' | 'icon', string>>;
