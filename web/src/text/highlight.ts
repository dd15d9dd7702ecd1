// Loaded with the first block of code.

import highlighter from "highlight.js/lib/common";

/** As HTML in which the code is escaped. Undefined for a language that is not known. */
export const highlight = (code: string, language: string): string | undefined =>
  highlighter.getLanguage(language) && highlighter.highlight(code, { language, ignoreIllegals: true }).value;
