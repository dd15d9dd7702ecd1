// Starts the client, and listens for what concerns the whole window.

import { effect } from "@preact/signals";
import { render } from "preact";
import { App } from "./app";
import { Outbox } from "./chat/outbox";
import { connectModel } from "./pages/connect-model";
import { reviewPlugin } from "./pages/review-plugin";
import { connect } from "./state/connection";
import { conversation } from "./state/conversation";
import { go, sidebarOpen } from "./state/route";
import { info, models, overview, sessions } from "./state/server";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/text.css";
import "./styles/chat.css";
import "./styles/pages.css";

function shortcut({ key, ctrlKey, metaKey, shiftKey, altKey }: KeyboardEvent): (() => void) | undefined {
  const step = altKey ? { ArrowDown: 1, ArrowUp: -1 }[key] : undefined;
  if (step) {
    const all = sessions.value?.sessions ?? [];
    const next = all[all.findIndex(({ id }) => id === conversation.value?.id) + step];
    return next && (() => go({ page: "chat", id: next.id }));
  }
  if (!(ctrlKey || metaKey)) return;
  if (shiftKey && key.toLowerCase() === "o") return () => go({ page: "new" });
  if (key !== "k") return;
  return () => {
    sidebarOpen.value = true;
    requestAnimationFrame(() => document.querySelector<HTMLInputElement>(".search input")?.select());
  };
}

addEventListener("keydown", (event) => {
  const action = shortcut(event);
  if (action) event.preventDefault();
  action?.();
});

addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  const files = [...(event.dataTransfer?.files ?? [])];
  if (files.length === 0) return;
  event.preventDefault();
  const component = files.find(({ name }) => name.toLowerCase().endsWith(".wasm"));
  if (component || !document.querySelector(".composer")) reviewPlugin(component ?? files[0]);
  else Outbox.of(conversation.value?.id ?? "").attach(files);
});

effect(() => {
  const mark = overview.value?.waiting.length ? "● " : "";
  document.title = mark + [conversation.value?.state.value?.title, "tenon"].filter(Boolean).join(" · ");
});

// Once, when the server has said whether it has a model.
const welcomed = effect(() => {
  if (!models.value || !info.value) return;
  if (models.value.problem?.code === "MISSING_CREDENTIAL" && info.value.local) connectModel();
  welcomed();
});

connect();
render(<App />, document.body);
