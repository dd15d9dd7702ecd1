import { PanelLeft } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { sidebarOpen } from "../state/route";
import { t } from "../text/translate";
import { IconButton } from "./controls";

/** The strip above each page. */
export function TopBar({
  title,
  note,
  children,
}: {
  title: string;
  note?: ComponentChildren;
  children?: ComponentChildren;
}): JSX.Element {
  return (
    <header class="top-bar">
      <IconButton
        class="narrow-only"
        icon={PanelLeft}
        label={t("Sessions")}
        onClick={() => (sidebarOpen.value = true)}
      />
      <h1>{title}</h1>
      <span class="note grow">{note}</span>
      {children}
    </header>
  );
}
