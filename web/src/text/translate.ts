// The UI's words. The English text is the key, and the compiler checks that Chinese has each.

import { language } from "../state/preferences";
import { chinese } from "./chinese";

export type Phrase = keyof typeof chinese;

export function t(phrase: Phrase, values: Record<string, string | number> = {}): string {
  const text = language.value === "zh" ? chinese[phrase] : phrase;
  return text.replace(/\{(\w+)\}/g, (_, name: string) => String(values[name]));
}
