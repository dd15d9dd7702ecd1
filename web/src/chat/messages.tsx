// The transcript's scroller. It follows the end until the user scrolls away, and loads earlier pages near the top.

import { useSignal } from "@preact/signals";
import { ArrowDown } from "lucide-preact";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Conversation } from "../state/conversation";
import { attempt } from "../state/notices";
import type { Item } from "../state/transcript";
import { count } from "../text/format";
import { t } from "../text/translate";
import { IconButton, Spinner } from "../ui/controls";
import { Markdown } from "../ui/markdown";
import { ItemView, Reasoning } from "./item";

const NEAR_END = 40;
const NEAR_TOP = 1200;

const SECTION_ITEMS = 30;
const ITEM_HEIGHT = 70;

const drawn = new WeakMap<Item, { items: Item[]; element: JSX.Element }>();

/** Runs of items. `opens` remembers which keys start one, so that more items at either end move none. */
function sections(items: Item[], opens: Map<string, boolean>): Item[][] {
  const parts: Item[][] = [];
  for (const item of items) {
    const last = parts.at(-1);
    if (!opens.has(item.key)) opens.set(item.key, !last || last.length >= SECTION_ITEMS);
    if (!last || opens.get(item.key)) parts.push([item]);
    else last.push(item);
  }
  return parts;
}

/** Preact skips an element that it is given again. */
function draw(items: Item[], wanted: boolean): JSX.Element {
  const [first, known] = [items[0]!, drawn.get(items[0]!)];
  if (known && !wanted && known.items.length === items.length && known.items.every((item, at) => item === items[at]))
    return known.element;
  drawn.set(first, { items, element: <Section key={first.key} items={items} wanted={wanted} /> });
  return drawn.get(first)!.element;
}

/** Has no content until it is wanted or comes near the screen. */
function Section({ items, wanted }: { items: Item[]; wanted: boolean }): JSX.Element {
  const [element, seen, views] = [
    useRef<HTMLDivElement>(null),
    useSignal(wanted),
    useRef(new WeakMap<Item, JSX.Element>()),
  ];
  useLayoutEffect(() => {
    if (seen.value) return;
    const root = element.current!.closest(".scroller");
    const observer = new IntersectionObserver(
      (entries) => (seen.value = entries.some((entry) => entry.isIntersecting)),
      { root, rootMargin: "2000px" },
    );
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, [seen.value]);
  const view = (item: Item) =>
    views.current.get(item) ?? views.current.set(item, <ItemView key={item.key} item={item} />).get(item);
  const isShown = seen.value || wanted;
  return (
    <div
      ref={element}
      class="section"
      data-seq={items[0]!.seq}
      style={isShown ? {} : { height: `${items.length * ITEM_HEIGHT}px` }}
    >
      {isShown && items.map(view)}
    </div>
  );
}

export function Messages({ conversation, seq }: { conversation: Conversation; seq?: number }): JSX.Element {
  const [scroller, following, lastTop] = [useRef<HTMLDivElement>(null), useSignal(seq === undefined), useRef(0)];
  const items = conversation.items.value;
  const track = () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current!;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END;
    if (isAtEnd || scrollTop < lastTop.current) following.value = isAtEnd;
    lastTop.current = scrollTop;
  };
  const toEnd = () => {
    if (!following.peek()) return;
    scroller.current!.scrollTop = scroller.current!.scrollHeight;
    lastTop.current = scroller.current!.scrollTop;
  };
  const onScroll = () => {
    track();
    if (lastTop.current < NEAR_TOP && conversation.hasEarlier.value) attempt(conversation.loadEarlier());
  };

  useLayoutEffect(() => {
    // A scroll whose event has not come yet counts too.
    const observer = new ResizeObserver(() => (track(), toEnd()));
    [scroller.current!, scroller.current!.firstElementChild!].forEach((element) => observer.observe(element));
    return () => observer.disconnect();
  }, []);

  // An earlier page must not move what is being read, and not every browser sees to that.
  const [first, anchor] = [items[0]?.key, scroller.current?.querySelector(".section")];
  const anchorTop =
    anchor?.getAttribute("data-seq") === String(items[0]?.seq) ? undefined : anchor?.getBoundingClientRect().top;
  useLayoutEffect(() => {
    if (anchor?.isConnected && anchorTop !== undefined)
      scroller.current!.scrollTop += anchor.getBoundingClientRect().top - anchorTop;
    toEnd();
    onScroll();
  }, [first]);

  const lastSaid = items.findLast(({ kind }) => kind === "user" || kind === "command")?.key;
  const queued = conversation.state.value?.queue.length ?? 0;
  useLayoutEffect(() => {
    // Whoever has just sent something wants to see it.
    if (document.querySelector(".composer:focus-within")) following.value = true;
    toEnd();
  }, [lastSaid, queued]);

  useEffect(() => {
    if (seq === undefined) return;
    const reveal = () => {
      const all = [...(scroller.current?.querySelectorAll<HTMLElement>(".item") ?? [])];
      const found = all.findLast((element) => Number(element.dataset.seq) <= seq);
      following.value = false;
      found?.scrollIntoView({ block: "center" });
      found?.classList.add("found");
    };
    attempt(conversation.reach(seq).then(() => requestAnimationFrame(reveal)));
  }, [seq]);

  // What the user unfolds should stay where it is.
  const onClick = ({ target }: MouseEvent) =>
    (target as Element).closest(".summary") && !conversation.running.value && (following.value = false);
  const parts = sections(items, useRef(new Map<string, boolean>()).current);
  const sought = seq === undefined ? undefined : (parts.findLast(([first]) => first!.seq <= seq) ?? parts[0]);
  const jump = () => ((following.value = true), toEnd());
  return (
    <div class="messages">
      <div ref={scroller} class="scroller" onScroll={onScroll} onClick={onClick} tabIndex={-1}>
        <div class="column" role="log" aria-live="off">
          {conversation.hasEarlier.value && <div class="centered">{<Spinner />}</div>}
          {parts.map((part, position) => draw(part, position >= parts.length - 2 || part === sought))}
          <Streaming key="streaming" conversation={conversation} />
        </div>
      </div>
      {!following.value && <IconButton class="to-end" icon={ArrowDown} label={t("Go to the end")} onClick={jump} />}
    </div>
  );
}

function Streaming({ conversation }: { conversation: Conversation }): JSX.Element {
  const [blocks, last] = [conversation.streaming.value, conversation.items.value.at(-1)];
  const isQuiet = blocks.length === 0 && !(last?.kind === "tool" && !last.result) && last?.kind !== "end";
  const views = blocks.map((block, position) => (
    <div class={`item live ${block.type === "text" ? "text-item" : ""}`}>
      {block.type === "text" && <Markdown text={block.text} />}
      {block.type === "reasoning" && <Reasoning text={block.text} live={position === blocks.length - 1} />}
      {block.type === "tool-call" && (
        <p class="remark">
          <Spinner /> <b>{block.name}</b> {t("{count} characters", { count: count(block.arguments.length) })}
        </p>
      )}
    </div>
  ));
  return (
    <>
      {views}
      {conversation.running.value && isQuiet && <p class="item live remark pulse">{t("Working")}</p>}
    </>
  );
}
