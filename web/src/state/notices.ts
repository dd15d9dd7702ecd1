// Short messages at the edge of the page, for failures above all.

import { signal } from "@preact/signals";
import { t } from "../text/translate";

export interface Notice {
  text: string;
  failed: boolean;
}

export const notices = signal<Notice[]>([]);

export function dismiss(notice: Notice): void {
  notices.value = notices.value.filter((other) => other !== notice);
}

export function notify(text: string, failed = false): void {
  const notice = { text, failed };
  notices.value = [...notices.value.filter((other) => other.text !== text).slice(-2), notice];
  setTimeout(() => dismiss(notice), failed ? 10_000 : 3000);
}

export function describe(error: unknown): string {
  // That is how `fetch` reports a network failure.
  if (error instanceof TypeError) return t("The server cannot be reached");
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Starts work that nothing waits for, and tells the user if it fails. */
export function attempt(work: Promise<unknown>): void {
  work.catch((error: unknown) => notify(describe(error), true));
}
