// Code, plain output and diffs.

import { useSignal } from "@preact/signals";
import { Check, Copy } from "lucide-preact";
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { attempt } from "../state/notices";
import { paint } from "../text/markdown";
import { t } from "../text/translate";
import { IconButton } from "./controls";

const DIFF_LINES = 400;

export function CopyButton({ text }: { text: string }): JSX.Element | null {
  const copied = useSignal(false);
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    copied.value = true;
    setTimeout(() => (copied.value = false), 1500);
  };
  // Over plain HTTP from another machine, a page has no clipboard.
  if (!isSecureContext) return null;
  return <IconButton icon={copied.value ? Check : Copy} label={t("Copy")} onClick={() => attempt(copy())} />;
}

export function Code({
  text,
  language = "",
  titled,
}: {
  text: string;
  language?: string;
  titled?: boolean;
}): JSX.Element {
  const code = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    code.current!.textContent = text;
    paint(code.current!, language);
  }, [text, language]);
  return (
    <div class={titled ? "code titled" : "code"}>
      {titled && (
        <header>
          <span>{language}</span>
          <CopyButton text={text} />
        </header>
      )}
      <pre tabIndex={0}>
        <code ref={code} />
      </pre>
    </div>
  );
}

/** A diff in the unified format. Everything is shown at once only if it is short, or `whole`. */
export function Diff({ text, whole }: { text: string; whole?: boolean }): JSX.Element {
  const all = useSignal(whole ?? false);
  const lines = text.replace(/\n$/, "").split("\n");
  const firstHunk = Math.max(
    0,
    lines.findIndex((line) => line.startsWith("@@")),
  );
  const shown = lines.slice(whole ? 0 : firstHunk, all.value ? undefined : DIFF_LINES);
  let [before, after] = [0, 0];
  const rows = shown.map((line, position) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk || (whole && position < firstHunk) || !/^[-+ ]/.test(line)) return <div class="line hunk">{line}</div>;
    const kind = line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "same";
    const number = kind === "removed" ? before : after;
    [before, after] = [before + Number(kind !== "added"), after + Number(kind !== "removed")];
    return (
      <div class={`line ${kind}`} data-number={number}>
        {line}
      </div>
    );
  });
  return (
    <div class="diff" tabIndex={0}>
      {rows}
      {!all.value && lines.length > DIFF_LINES && (
        <button class="link" onClick={() => (all.value = true)}>
          {t("Show all {count} lines", { count: lines.length })}
        </button>
      )}
    </div>
  );
}
