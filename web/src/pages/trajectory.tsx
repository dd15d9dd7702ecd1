// The log itself: on a timeline, as a list, and one event in full.

import { useSignal } from "@preact/signals";
import { X } from "lucide-preact";
import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { path } from "../api/client";
import type { Block, LogEvent } from "../api/types";
import type { Conversation } from "../state/conversation";
import { attempt } from "../state/notices";
import { duration, pretty } from "../text/format";
import { t } from "../text/translate";
import { Code, CopyButton } from "../ui/code";
import { IconButton } from "../ui/controls";
import { ModelView } from "./model-view";
import { Timeline } from "./timeline";

const QUERY = "types=*,!assistant/chunk&limit=3000";
/** As in the style sheet. */
const ROW_HEIGHT = 30;
const DRAWN_ROWS = 90;

export function Trajectory({ conversation }: { conversation: Conversation }): JSX.Element {
  const [events, hasEarlier, filter] = [useSignal<LogEvent[]>([]), useSignal(false), useSignal("")];
  const [selected, firstRow] = [useSignal<LogEvent | undefined>(undefined), useSignal(0)];
  const [list, reading] = [useRef<HTMLDivElement>(null), useRef(Promise.resolve())];

  const inTurn = (read: () => Promise<void>) => attempt((reading.current = reading.current.then(read, read)));
  const readEarlier = async () => {
    const page = await conversation.read(events.value[0] ? path`before=${events.value[0].seq}&` + QUERY : QUERY);
    [events.value, hasEarlier.value] = [[...page.events, ...events.value], page.more];
  };
  const readLater = async () => {
    const last = events.value.at(-1)?.seq;
    if (last === undefined) return readEarlier();
    if (last >= conversation.progress.value) return;
    const page = await conversation.read(`from=${last + 1}&${QUERY}`);
    events.value = [...events.value, ...page.events];
  };
  useEffect(() => inTurn(readLater), [conversation.progress.value]);

  const wanted = filter.value.trim().toLowerCase();
  const shown = useMemo(
    () => events.value.filter((event) => !wanted || searchable(event).includes(wanted)),
    [events.value, wanted],
  );
  const select = (event?: LogEvent) => {
    selected.value = event;
    const [top, { scrollTop, clientHeight }] = [(event ? shown.indexOf(event) : -1) * ROW_HEIGHT, list.current!];
    if (top >= 0 && (top < scrollTop || top > scrollTop + clientHeight - ROW_HEIGHT))
      list.current!.scrollTop = top - clientHeight / 2;
  };
  const onKeyDown = (key: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key.key];
    if (step) key.preventDefault();
    if (step) select(shown[shown.findIndex((event) => event === selected.value) + step] ?? selected.value);
  };

  const [start, first] = [events.value[0]?.time ?? 0, Math.min(firstRow.value, Math.max(0, shown.length - DRAWN_ROWS))];
  const rows = shown.slice(first, first + DRAWN_ROWS).map((event, position) => (
    <div
      key={event.seq}
      role="option"
      aria-selected={event === selected.value}
      style={{ top: `${(first + position) * ROW_HEIGHT}px` }}
      onClick={() => select(event)}
    >
      <small>{event.seq}</small>
      <code data-family={event.type.split("/")[0]}>{event.type}</code>
      <span class="subject">{gist(event)}</span>
      <small class="wide-only" title={`+${duration(event.time - start)}`}>
        {new Date(event.time).toTimeString().slice(0, 8)}
      </small>
    </div>
  ));
  return (
    <div class="trajectory">
      <Timeline events={events.value} selected={selected.value} select={select} />
      <div class="split">
        <section class="ledger">
          <div class="row">
            <input
              type="search"
              class="grow"
              aria-label={t("Filter events")}
              placeholder={t("Filter events")}
              onInput={(event) => (filter.value = event.currentTarget.value)}
            />
            {hasEarlier.value && (
              <button class="button" onClick={() => inTurn(readEarlier)}>
                {t("Load earlier")}
              </button>
            )}
          </div>
          <div
            ref={list}
            class="scroller"
            role="listbox"
            aria-label={t("Events")}
            tabIndex={0}
            onKeyDown={onKeyDown}
            onScroll={() => (firstRow.value = Math.max(0, Math.floor(list.current!.scrollTop / ROW_HEIGHT) - 10))}
          >
            <div class="rows" style={{ height: `${shown.length * ROW_HEIGHT}px` }}>
              {rows}
            </div>
          </div>
        </section>
        {selected.value ? (
          <Inspector
            key={selected.value.seq}
            conversation={conversation}
            event={selected.value}
            close={() => select()}
          />
        ) : (
          <aside class="inspector centered muted wide-only">
            {t("Choose an event. A request shows what the model saw.")}
          </aside>
        )}
      </div>
    </div>
  );
}

function Inspector({
  conversation,
  event,
  close,
}: {
  conversation: Conversation;
  event: LogEvent;
  close: () => void;
}): JSX.Element {
  const [text, isRequest] = [pretty(event), event.type === "request/sent"];
  return (
    <aside class="inspector">
      <header class="row">
        <h2 class="grow">
          {isRequest ? t("What the model saw") : event.type} <small>#{event.seq}</small>
        </h2>
        {!isRequest && <CopyButton text={text} />}
        <IconButton icon={X} label={t("Close")} onClick={close} />
      </header>
      <div class="scroller">
        {isRequest ? (
          <ModelView at={conversation.at(`/requests/${event.seq}`)} />
        ) : (
          <Code text={text} language="json" />
        )}
      </div>
    </aside>
  );
}

const texts = new WeakMap<LogEvent, string>();

function searchable(event: LogEvent): string {
  if (!texts.has(event)) texts.set(event, `${event.type} ${JSON.stringify(event.data)}`.toLowerCase());
  return texts.get(event)!;
}

function gist(event: LogEvent): string {
  const words = (block: Block): string =>
    "text" in block
      ? block.text
      : "name" in block
        ? block.name
        : "content" in block
          ? block.content.map(words).join(" ")
          : block.type;
  if (event.type === "user/message") return event.data.content.map(words).join(" ").slice(0, 200);
  if (event.type === "assistant/message" || event.type === "tool/result")
    return event.data.message.content.map(words).join(" ").slice(0, 200);
  if (event.type === "tool/call") return `${event.data.name} ${event.data.arguments.slice(0, 200)}`;
  if (event.type === "request/sent") return event.data.purpose ?? t("What the model saw");
  return JSON.stringify(event.data)
    .slice(0, 200)
    .replace(/^\{|\}$|"/g, "")
    .replace(/[:,]/g, "$& ");
}
