// Numbers, times and untrusted values as short text.

import type { Json } from "../api/types";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (number: number): string => compact.format(number);

export function duration(ms: number): string {
  if (ms < 1000) return `${ms < 10 ? Number(ms.toFixed(1)) : Math.round(ms)} ms`;
  const seconds = Math.round(ms / 1000);
  return seconds < 60 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export const folderName = (path: string): string => path.split("/").findLast(Boolean) ?? path;

export const asText = (value: unknown): string => (typeof value === "string" ? value : "");

export const pretty = (value: unknown): string => JSON.stringify(value, null, 2);

/** A model's arguments, which may be unfinished or not an object. */
export function parseObject(text: string): Json {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? (value as Json) : {};
  } catch {
    return {};
  }
}

/** Spells out characters that could hide or reorder what the user is asked to approve. */
export const reveal = (text: string): string =>
  text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Cf}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)!.toString(16)}}`);

// eslint-disable-next-line no-control-regex
export const withoutColours = (text: string): string => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");
