// What the server has, apart from any one conversation.

import { computed, effect, signal, untracked } from "@preact/signals";
import { get, path } from "../api/client";
import type { Extension, Info, Models, Overview, Summary } from "../api/types";

const PAGE = 100;

export const info = signal<Info | undefined>(undefined);
export const models = signal<Models | undefined>(undefined);
export const overview = signal<Overview | undefined>(undefined);
export const extensions = signal<{ panels: Extension[]; cards: Extension[] }>({ panels: [], cards: [] });
export const sessions = signal<{ sessions: Summary[]; more: boolean } | undefined>(undefined);

/** Change when there may be other sessions, and other plugins. */
export const revision = computed(() => overview.value && `${overview.value.instance} ${overview.value.revision}`);
const generation = computed(() => overview.value && `${overview.value.instance} ${overview.value.plugins}`);

export async function refreshSettings(): Promise<void> {
  [info.value, models.value] = await Promise.all([get<Info>("/info"), get<Models>("/models")]);
}

let wanted = PAGE;
let listing = Promise.resolve();
let waiting = false;

/** One listing runs at a time, and one more waits, however often this is called. */
function refreshSessions(): void {
  if (waiting) return;
  waiting = true;
  listing = listing.then(async () => {
    waiting = false;
    sessions.value = await get<typeof sessions.value>(path`/sessions?limit=${wanted}`).catch(() => sessions.value);
  });
}

// The server does not know when another process makes a session.
addEventListener("focus", () => revision.value && refreshSessions());

export function showMoreSessions(): void {
  wanted += PAGE;
  refreshSessions();
}

effect(() => {
  if (revision.value) refreshSessions();
});

effect(() => {
  if (!generation.value) return;
  const refresh = async () => {
    [extensions.value] = await Promise.all([get<typeof extensions.value>("/ui"), refreshSettings()]);
  };
  // The connection says so if the server has gone, and this runs again when it is back.
  untracked(refresh).catch(() => undefined);
});
