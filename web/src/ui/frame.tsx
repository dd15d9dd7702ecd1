// A plugin's UI. It runs in a sandbox with an origin of its own, so it cannot read the page or the token, and the
// one thing that it can ask of the page is a request to its own plugin.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { exchange, path } from "../api/client";
import type { Extension, Json } from "../api/types";
import { language, shownTheme } from "../state/preferences";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const MAX_HEIGHT = 600;

/** Plugins' requests go one at a time, or they could take all of the browser's connections. */
const queues = new Map<string, Promise<unknown>>();

async function relay(row: string, { path: wanted, method, body }: Json): Promise<Json> {
  const base = path`/api/ext/${row}/`;
  // Resolved as the browser will resolve it, so that no spelling of ".." leads out.
  const url = new URL(base + String(wanted).replace(/^\//, ""), location.origin);
  if (!url.pathname.startsWith(base) || typeof method !== "string" || !METHODS.includes(method)) {
    throw new Error("a plugin's UI can only make requests to its own plugin");
  }
  const response = await exchange(method, url.pathname.slice("/api".length) + url.search, body);
  return {
    status: response.status,
    type: response.headers.get("content-type") ?? "",
    body: await response.arrayBuffer(),
  };
}

interface Props {
  extension: Extension;
  /** Becomes part of `window.tenon` in the frame, which starts again if it changes. */
  context?: Json;
  /** As high as its content, rather than filling its place. */
  fitted?: boolean;
}

export function Frame({ extension: { row, title, html }, context: given, fitted }: Props): JSX.Element {
  const context = { ...given, theme: shownTheme(), language: language.value };
  const key = useMemo(Math.random, [html, JSON.stringify(context)]);
  const start = (frame: HTMLIFrameElement) => {
    const { port1: port, port2 } = new MessageChannel();
    port.onmessage = ({ data }: MessageEvent<Json>) => {
      if (typeof data.height === "number") {
        if (fitted) frame.style.height = `${Math.min(MAX_HEIGHT, data.height)}px`;
        return;
      }
      const answered = (queues.get(row) ?? Promise.resolve())
        .then(() => (frame.isConnected ? relay(row, data) : { error: "the frame is gone" }))
        .catch((error: unknown) => ({ error: String(error) }))
        .then((answer) => port.postMessage({ ...answer, id: data.id }));
      queues.set(
        row,
        answered.catch(() => undefined),
      );
    };
    // A sandboxed frame has no origin to name.
    frame.contentWindow?.postMessage({ html, context }, "*", [port2]);
  };
  return (
    <iframe
      key={key}
      class="plugin-frame"
      title={title}
      sandbox="allow-scripts"
      src="/frame.html"
      onLoad={(event) => start(event.currentTarget)}
    />
  );
}
