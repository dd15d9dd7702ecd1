// Requests to the server, with the token.

import { signal } from "@preact/signals";
import { createParser } from "eventsource-parser";
import type { Failure } from "./types";

const TOKEN = "tenon.token";
/** The server sends something every ten seconds. */
const SILENCE_MS = 35_000;

export const locked = signal(false);

/** Moves a token out of the address, where history and screenshots would keep it. */
export function adoptToken(): void {
  const token = /[?#]token=(\w+)/.exec(location.href)?.[1];
  if (token === undefined) return;
  localStorage.setItem(TOKEN, token);
  history.replaceState(null, "", `/${location.hash.startsWith("#/") ? location.hash : ""}`);
}

export function unlock(tokenOrAddress: string): void {
  localStorage.setItem(
    TOKEN,
    tokenOrAddress
      .trim()
      .replace(/.*token=/, "")
      .replace(/\W.*/, ""),
  );
  location.reload();
}

export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** A template tag for a path under /api, which encodes each value in it. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** Whatever the status. A `Blob` is sent as it is, and any other body as JSON. */
export function exchange(method: string, to: string, body?: unknown, signal?: AbortSignal): Promise<Response> {
  const headers: Record<string, string> = { authorization: `Bearer ${localStorage.getItem(TOKEN) ?? ""}` };
  if (body === undefined || body instanceof Blob) return fetch(`/api${to}`, { method, headers, body, signal });
  headers["content-type"] = "application/json";
  return fetch(`/api${to}`, { method, headers, body: JSON.stringify(body), signal });
}

async function succeed(...request: Parameters<typeof exchange>): Promise<Response> {
  const response = await exchange(...request);
  if (response.ok) return response;
  if (response.status === 401) locked.value = true;
  const { error } = (await response.json().catch(() => ({}))) as { error?: Failure };
  throw new ApiError(response.status, error?.code ?? "HTTP", error?.message ?? `HTTP ${response.status}`);
}

export async function call<T = unknown>(...request: Parameters<typeof exchange>): Promise<T> {
  return (await (await succeed(...request)).json()) as T;
}

export const get = <T>(to: string, signal?: AbortSignal): Promise<T> => call<T>("GET", to, undefined, signal);

export const getBlob = async (to: string): Promise<Blob> => (await succeed("GET", to)).blob();

export interface Frame {
  event?: string;
  data: unknown;
}

/** Yields the frames of an event stream in the batches that they arrive in, until it ends. */
export async function* follow(to: string, signal: AbortSignal): AsyncGenerator<Frame[]> {
  const reader = (await succeed("GET", to, undefined, signal)).body!.pipeThrough(new TextDecoderStream()).getReader();
  const frames: Frame[] = [];
  const parser = createParser({ onEvent: ({ event, data }) => frames.push({ event, data: JSON.parse(data) }) });
  const hangUp = () => void reader.cancel().catch(() => undefined);
  try {
    for (;;) {
      const watchdog = setTimeout(hangUp, SILENCE_MS);
      const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done) return;
      parser.feed(value);
      if (frames.length > 0) yield frames.splice(0);
    }
  } finally {
    hangUp();
  }
}
