// Sessions, their search, and the way to the other pages.

import { useSignal } from "@preact/signals";
import { AppWindow, Puzzle, Search, Settings, SquarePen } from "lucide-preact";
import type { JSX } from "preact";
import { path } from "./api/client";
import type { Hit, Summary } from "./api/types";
import { SessionMenu } from "./chat/session-actions";
import { conversation } from "./state/conversation";
import { href, route, sidebarOpen, type Route } from "./state/route";
import { extensions, info, overview, revision, sessions, showMoreSessions } from "./state/server";
import { folderName } from "./text/format";
import { t, type Phrase } from "./text/translate";
import { Spinner } from "./ui/controls";
import { Problem } from "./ui/dialog";
import { useGet } from "./ui/load";

const DAY_MS = 86_400_000;
/** The server lists no more at once; older sessions are found by search. */
const MAX_LISTED = 1000;

export function Sidebar(): JSX.Element {
  const query = useSignal("");
  const link = (to: Route, icon: JSX.Element, label: string) => (
    <a class="entry" href={href(to)} aria-current={href(route.value) === href(to) && "page"}>
      {icon} <span class="subject">{label}</span>
    </a>
  );
  const onKeyDown = ({ key }: KeyboardEvent) => {
    const first = document.querySelector<HTMLElement>(".session-list a");
    if (key === "Enter") first?.click();
    if (key === "ArrowDown") first?.focus();
  };
  return (
    <nav
      class={sidebarOpen.value ? "sidebar open" : "sidebar"}
      aria-label={t("Sessions")}
      onClick={({ target }) => (target as Element).closest("a") && (sidebarOpen.value = false)}
    >
      <div class="brand">
        <img src="/favicon.svg" alt="" /> tenon
      </div>
      {link({ page: "new" }, <SquarePen />, t("New session"))}
      <label class="entry search">
        <Search />
        <input
          type="search"
          aria-label={t("Search sessions")}
          placeholder={t("Search")}
          onInput={(event) => (query.value = event.currentTarget.value)}
          onKeyDown={onKeyDown}
        />
      </label>
      <div class="scroller session-list">
        {query.value.trim() ? <Results query={query.value.trim()} /> : <Recent />}
      </div>
      <footer>
        {extensions.value.panels.map(({ name, title }) => link({ page: "panel", name }, <AppWindow />, title))}
        {link({ page: "plugins" }, <Puzzle />, t("Plugins"))}
        {link({ page: "settings" }, <Settings />, t("Settings"))}
      </footer>
    </nav>
  );
}

function period({ updatedAt }: Summary): Phrase {
  const days = (new Date().setHours(0, 0, 0, 0) - updatedAt) / DAY_MS;
  return days <= 0 ? "Today" : days <= 1 ? "Yesterday" : days <= 7 ? "This week" : "Earlier";
}

function Recent(): JSX.Element {
  const { sessions: all, more } = sessions.value ?? {};
  return (
    <>
      {all?.length === 0 && <p class="empty">{t("Your sessions will be listed here.")}</p>}
      {all?.flatMap((session, position) => [
        (position === 0 || period(all[position - 1]!) !== period(session)) && (
          <h3 key={`before ${session.id}`}>{t(period(session))}</h3>
        ),
        <Entry key={session.id} session={session} />,
      ])}
      {more && all!.length < MAX_LISTED && (
        <button class="entry muted" onClick={showMoreSessions}>
          {t("Show more")}
        </button>
      )}
    </>
  );
}

function Entry({ session: { id, title, cwd } }: { session: Summary }): JSX.Element {
  const name = title ?? t("Untitled");
  const { running = [], waiting = [] } = overview.value ?? {};
  return (
    <div class="session">
      <a
        class="entry"
        href={href({ page: "chat", id })}
        aria-current={conversation.value?.id === id && "page"}
        title={name}
      >
        <span class="subject">{name}</span>
        {info.value && cwd !== info.value.cwd && <small>{folderName(cwd)}</small>}
        {waiting.includes(id) ? (
          <span class="dot pending" role="img" aria-label={t("Waiting")} />
        ) : (
          running.includes(id) && <Spinner />
        )}
      </a>
      <SessionMenu id={id} title={name} />
    </div>
  );
}

function Results({ query }: { query: string }): JSX.Element {
  const { value, problem } = useGet<{ hits: Hit[] }>(path`/search?q=${query}&limit=30`, revision.value, 120);
  const found = value?.hits.flatMap(({ type, session }) => (type === "session/title" ? session : [])) ?? [];
  const candidates = new Map([...(sessions.value?.sessions ?? []), ...found].map((session) => [session.id, session]));
  const titled = [...candidates.values()].filter(({ title }) => title?.toLowerCase().includes(query.toLowerCase()));
  const hits = value?.hits.filter(({ type }) => type !== "session/title");
  const marked = (text: string) => {
    const at = text.toLowerCase().indexOf(query.toLowerCase());
    if (at < 0) return text;
    return [
      (at > 30 ? "…" : "") + text.slice(Math.max(0, at - 30), at),
      <mark>{text.slice(at, at + query.length)}</mark>,
      text.slice(at + query.length),
    ];
  };
  return (
    <>
      {titled.length > 0 && <h3>{t("In titles")}</h3>}
      {titled.map((session) => (
        <Entry key={session.id} session={session} />
      ))}
      {Boolean(hits?.length) && <h3>{t("In messages")}</h3>}
      {hits?.map(({ session: { id, title }, seq, snippet }) => (
        <a class="entry hit" href={href({ page: "chat", id, seq })}>
          <span class="subject">{title ?? t("Untitled")}</span>
          <small>{marked(snippet)}</small>
        </a>
      ))}
      {hits?.length === 0 && titled.length === 0 && <p class="empty">{t("Nothing found")}</p>}
      <Problem text={problem} />
    </>
  );
}
