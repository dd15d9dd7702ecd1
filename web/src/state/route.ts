// Which page is shown, as the address's fragment says.

import { signal } from "@preact/signals";
import { adoptToken, locked, path } from "../api/client";

export type Route =
  | { page: "new" | "plugins" | "settings" }
  | { page: "chat" | "trajectory"; id: string; seq?: number }
  | { page: "panel"; name: string };

function parse(): Route {
  adoptToken();
  const [, page, id, seq] = location.hash.split("/");
  const name = new URLSearchParams(`name=${id ?? ""}`).get("name");
  if (page === "plugins" || page === "settings") return { page };
  if (page === "panel" && name) return { page, name };
  if ((page === "chat" || page === "trajectory") && name) return { page, id: name, seq: seq ? Number(seq) : undefined };
  return { page: "new" };
}

export function href(to: Route): string {
  if ("id" in to) return path`#/${to.page}/${to.id}` + (to.seq === undefined ? "" : `/${to.seq}`);
  return "name" in to ? path`#/panel/${to.name}` : `#/${to.page}`;
}

export const route = signal(parse());
/** On a phone, where the sidebar covers the page. */
export const sidebarOpen = signal(false);

export function go(to: Route): void {
  location.hash = href(to);
}

addEventListener("hashchange", () => {
  route.value = parse();
  sidebarOpen.value = false;
  if (locked.value) location.reload();
});
