// Markdown, drawn a block at a time, so that text which streams in costs only its last block.

import type { MarkedToken, Token } from "marked";
import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { lex, toNodes } from "../text/markdown";
import { Code } from "./code";

const ROWS = "ul, ol, tbody";

export function Markdown({ text }: { text: string }): JSX.Element {
  const known = useRef<{ text: string; tokens: Token[]; blocks: JSX.Element[] }>({ text: "", tokens: [], blocks: [] });
  const blocks = useMemo(() => {
    const [source, before] = [text.replace(/\r\n?/g, "\n"), known.current];
    // More text can change the last block, and join it to the one before the blank line.
    let kept = source.startsWith(before.text) ? before.tokens.slice(0, -3) : [];
    const start = kept.map(({ raw }) => raw).join("");
    if (!source.startsWith(start)) kept = [];
    const tail = lex(source.slice(kept.length ? start.length : 0));
    const added = tail.map((token, position) => <Block key={kept.length + position} token={token} />);
    known.current = {
      text: source,
      tokens: [...kept, ...tail],
      blocks: [...before.blocks.slice(0, kept.length), ...added],
    };
    return known.current.blocks;
  }, [text]);
  return <div class="markdown">{blocks}</div>;
}

function Block({ token }: { token: Token }): JSX.Element | null {
  if (token.type === "space" || token.type === "def") return null;
  if (token.type !== "code") return <Prose token={token} />;
  return <Code titled text={token.text as string} language={(token.lang as string | undefined)?.split(/\s/)[0]} />;
}

function Prose({ token }: { token: Token }): JSX.Element {
  const holder = useRef<HTMLDivElement>(null);
  const drawn = useRef<Token | undefined>(undefined);
  useLayoutEffect(() => {
    const [before, rows] = [drawn.current, holder.current!.querySelector(ROWS)];
    const growth = before && rows && token.raw.startsWith(before.raw.trimEnd()) && grown(before, token);
    drawn.current = token;
    if (!growth) return holder.current!.replaceChildren(toNodes(token));
    while (rows.childElementCount > growth.kept) rows.lastElementChild!.remove();
    rows.append(...(toNodes(growth.rest).querySelector(ROWS)?.children ?? []));
  }, [token.raw]);
  return <div ref={holder} class="prose" />;
}

/** Of a list or table that more text has made longer, how many rows stay, and the others as a block. */
function grown(before: Token, after: Token): { kept: number; rest: Token } | undefined {
  const [old, next] = [before, after] as MarkedToken[];
  // The start of one more row may turn out to belong to the one before.
  const staying = (rows: unknown[]) => Math.max(0, rows.length - 2);
  if (old?.type === "list" && next?.type === "list" && old.loose === next.loose) {
    return { kept: staying(old.items), rest: { ...next, items: next.items.slice(staying(old.items)) } };
  }
  if (old?.type === "table" && next?.type === "table") {
    return { kept: staying(old.rows), rest: { ...next, rows: next.rows.slice(staying(old.rows)) } };
  }
}
