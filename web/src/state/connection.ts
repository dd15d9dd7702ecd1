// Keeps one event stream open, for the session that is shown, and resumes it after any break.

import { batch, effect, signal, untracked } from "@preact/signals";
import { ApiError, follow, locked, path, type Frame } from "../api/client";
import type { LogEvent, Overview, State } from "../api/types";
import { conversation, type Conversation } from "./conversation";
import { describe } from "./notices";
import { overview } from "./server";

const TYPES = "*,!request/header";
const LONGEST_PAUSE_MS = 2000;
const HIDDEN_PAUSE_MS = 5000;

export const offline = signal(false);
const visible = signal(!document.hidden);

export function connect(): void {
  document.addEventListener("visibilitychange", () => (visible.value = !document.hidden));
  effect(() => {
    if (locked.value) return;
    const [shown, isVisible, stop] = [conversation.value, visible.value, new AbortController()];
    void untracked(() => (isVisible ? stayConnected(shown, stop.signal) : glance(stop.signal)));
    return () => stop.abort();
  });
}

const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

async function stayConnected(shown: Conversation | undefined, stop: AbortSignal): Promise<void> {
  for (let failures = 0; !stop.aborted; failures++) {
    try {
      if (shown && !shown.cursor) await shown.load(stop);
      const cursor = shown?.cursor;
      const query =
        cursor && path`/events?from=${cursor.next}&instance=${cursor.instance}&types=${TYPES}&overview=true`;
      for await (const frames of follow(shown ? shown.at(query) : "/events", stop)) {
        if (frames.every(({ event }) => event !== "failure")) [failures, offline.value] = [0, false];
        batch(() => deliver(frames, shown));
      }
    } catch (error) {
      if (stop.aborted) return;
      if (shown && error instanceof ApiError && ![429, 502, 503, 504].includes(error.status)) {
        if (error.status === 409) shown.cursor = undefined;
        else [shown.missing.value, shown] = [describe(error), undefined];
      }
    }
    // A break that mends at once is not worth showing.
    if (failures > 1 && !stop.aborted) offline.value = true;
    await pause(Math.min(LONGEST_PAUSE_MS, 100 * 2 ** failures));
  }
}

function deliver(frames: Frame[], shown?: Conversation): void {
  shown?.receive(frames.filter(({ event }) => event === undefined).map(({ data }) => data as LogEvent));
  for (const { event, data } of frames) {
    if (event === "overview") overview.value = data as Overview;
    if (event === "state" && shown) shown.state.value = data as State;
  }
}

/** A browser has six connections for all tabs of a server, so a hidden tab holds none, and only looks now and then. */
async function glance(stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    const frames = follow("/events", stop);
    await frames.next().then(
      (first) => first.done || deliver(first.value),
      () => undefined,
    );
    await frames.return(undefined);
    await pause(HIDDEN_PAUSE_MS);
  }
}
