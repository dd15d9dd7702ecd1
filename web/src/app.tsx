// The frame around every page.

import { X } from "lucide-preact";
import type { JSX } from "preact";
import { locked, unlock } from "./api/client";
import { NewSession } from "./pages/new-session";
import { Plugins } from "./pages/plugins";
import { SessionPage } from "./pages/session";
import { Settings } from "./pages/settings";
import { Sidebar } from "./sidebar";
import { offline } from "./state/connection";
import { conversation } from "./state/conversation";
import { dismiss, notices } from "./state/notices";
import { route, sidebarOpen } from "./state/route";
import { extensions } from "./state/server";
import { asText } from "./text/format";
import { t } from "./text/translate";
import { IconButton, Spinner } from "./ui/controls";
import { dialog } from "./ui/dialog";
import { Frame } from "./ui/frame";
import { TopBar } from "./ui/top-bar";

export function App(): JSX.Element {
  if (locked.value) return <Locked />;
  return (
    <>
      <Sidebar />
      {sidebarOpen.value && <div class="scrim narrow-only" onClick={() => (sidebarOpen.value = false)} />}
      <main>
        <Page />
      </main>
      <Notices />
      {dialog.value}
    </>
  );
}

function Page(): JSX.Element {
  const shown = route.value;
  if ("id" in shown)
    return <SessionPage key={shown.id} conversation={conversation.value!} page={shown.page} seq={shown.seq} />;
  if (shown.page !== "panel") return { new: <NewSession />, plugins: <Plugins />, settings: <Settings /> }[shown.page];
  const panel = extensions.value.panels.find(({ name }) => name === shown.name);
  return (
    <>
      <TopBar title={panel?.title ?? shown.name} note={panel && t("From the plugin {row}", { row: panel.row })} />
      {panel ? (
        <Frame key={panel.name} extension={panel} />
      ) : (
        <p class="centered grow muted">{t("No plugin has this page")}</p>
      )}
    </>
  );
}

function Notices(): JSX.Element {
  return (
    <div class="notices" role="status">
      {offline.value && (
        <div class="notice offline">
          <Spinner /> {t("Reconnecting to the server")}
        </div>
      )}
      {notices.value.map((notice) => (
        <div key={notice.text} class={notice.failed ? "notice failed" : "notice"}>
          <span class="grow">{notice.text}</span>
          <IconButton icon={X} label={t("Close")} onClick={() => dismiss(notice)} />
        </div>
      ))}
    </div>
  );
}

function Locked(): JSX.Element {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    unlock(asText(new FormData(event.currentTarget as HTMLFormElement).get("token")));
  };
  return (
    <main>
      <form class="welcome column locked" onSubmit={submit}>
        <img src="/favicon.svg" alt="" />
        <h2>{t("This page needs the server's token")}</h2>
        <p class="muted">{t("Open the address that tenon web printed, or paste it here.")}</p>
        <div class="row">
          <input
            class="grow"
            name="token"
            type="password"
            aria-label={t("Token")}
            autocomplete="off"
            required
            autofocus
          />
          <button class="button primary">{t("Continue")}</button>
        </div>
      </form>
    </main>
  );
}
