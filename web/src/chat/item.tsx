// Each kind of thing in a transcript.

import { Brain, CircleAlert, GitBranch, Info, Layers, Puzzle, RefreshCw, Undo2 } from "lucide-preact";
import type { JSX } from "preact";
import { useErrorBoundary } from "preact/hooks";
import type { EndReason } from "../api/types";
import { conversation } from "../state/conversation";
import { textOf, type Item } from "../state/transcript";
import { count, duration } from "../text/format";
import { t } from "../text/translate";
import { CopyButton } from "../ui/code";
import { Fold, IconButton, Spinner } from "../ui/controls";
import { Problem } from "../ui/dialog";
import { useTick } from "../ui/load";
import { Markdown } from "../ui/markdown";
import { Images } from "./image";
import { fork, rewind } from "./session-actions";
import { ToolCard } from "./tool-card";

type Of<Kind> = Extract<Item, { kind: Kind }>;

export function ItemView({ item }: { item: Item }): JSX.Element {
  const [broken] = useErrorBoundary() as unknown[];
  return (
    <div class={`item ${item.kind}-item`} data-seq={item.seq}>
      {broken ? <Problem text={t("This event cannot be shown here; see the trajectory")} /> : <Content item={item} />}
    </div>
  );
}

function Content({ item }: { item: Item }): JSX.Element {
  switch (item.kind) {
    case "user":
      return (
        <>
          <Images content={item.content} />
          {textOf(item.content) && <div class="bubble">{textOf(item.content)}</div>}
        </>
      );
    case "text":
      return <Markdown text={item.text} />;
    case "reasoning":
      return <Reasoning text={item.text} />;
    case "tool":
      return <ToolCard call={item} />;
    case "context":
    case "summary": {
      const label =
        item.kind === "summary"
          ? t("Earlier messages were summarized")
          : t("Context from {plugin}", { plugin: item.plugin });
      return (
        <Fold class="aside" summary={[item.kind === "summary" ? <Layers /> : <Info />, label]}>
          {() => <div class="pre-wrap">{textOf(item.content)}</div>}
        </Fold>
      );
    }
    case "command":
      return (
        <div class="command">
          <code>{item.line}</code>
          {item.text === undefined ? (
            <Spinner />
          ) : (
            <div class={item.error ? "pre-wrap bad" : "pre-wrap"}>{item.error?.message ?? item.text}</div>
          )}
        </div>
      );
    case "retry":
      return <Retry {...item} />;
    case "swap":
      return (
        <p class="remark">
          <Puzzle /> {t("The plugin in {row} was swapped", { row: item.row })}
        </p>
      );
    case "model-plugin":
      return (
        <p class="remark">
          <Puzzle />{" "}
          {t(
            item.state === "running" ? "The model's plugin {name} is running" : "The model's plugin {name} has stopped",
            { name: item.name },
          )}{" "}
          · {item.purpose}
        </p>
      );
    case "problem":
      return (
        <p class="remark">
          <CircleAlert /> {item.text}
        </p>
      );
    case "end":
      return <End item={item} />;
  }
}

export function Reasoning({ text, live }: { text: string; live?: boolean }): JSX.Element {
  const latest = live && <span class="subject">{text.slice(-300).trimEnd().split("\n").at(-1)}</span>;
  return (
    <Fold
      class="aside"
      summary={[<Brain />, <span class={live ? "pulse" : ""}>{t(live ? "Thinking" : "Reasoning")}</span>, latest]}
    >
      {() => <Markdown text={text} />}
    </Fold>
  );
}

function Retry({ failure, until }: Of<"retry">): JSX.Element {
  const seconds = Math.ceil((until - Date.now()) / 1000);
  useTick(500, seconds > 0);
  return (
    <p class="remark">
      <RefreshCw /> {failure.message} · {seconds > 0 ? t("trying again in {seconds} s", { seconds }) : t("tried again")}
    </p>
  );
}

function explain({ kind, reason, error }: EndReason): { note?: string; problem?: string } {
  const cause = typeof reason === "object" ? reason.kind : reason;
  if (kind === "completed") return {};
  if (kind === "aborted" && ["user", "parent", "disposed"].includes(cause ?? "")) return { note: t("Stopped") };
  if (kind === "interrupted") return { note: t("Interrupted when the server stopped") };
  if (kind === "max-tokens") return { problem: t("The reply was cut off at the model's output limit") };
  return {
    problem: error ? `${error.message} (${error.code})` : t("The turn was stopped: {cause}", { cause: cause ?? kind }),
  };
}

function End({ item: { turn, seq, reason, answer, ms, tokens, modelMs } }: { item: Of<"end"> }): JSX.Element {
  const [id, { note, problem }] = [conversation.value?.id ?? "", explain(reason)];
  const speed = modelMs > 1000 && t("{count} tokens/s", { count: Math.round((tokens * 1000) / modelMs) });
  const figures =
    ms === undefined
      ? []
      : [duration(ms), ...(tokens > 0 ? [t("{count} tokens", { count: count(tokens) }), speed] : [])];
  return (
    <>
      <Problem text={problem} />
      <div class="turn-end">
        {note && <span class="badge">{note}</span>}
        {answer && <CopyButton text={answer} />}
        <IconButton icon={GitBranch} label={t("Fork from here")} onClick={() => fork(id, seq)} />
        <IconButton icon={Undo2} label={t("Rewind to before this turn")} onClick={() => rewind(id, turn - 1)} />
        <span>{figures.filter(Boolean).join(" · ")}</span>
      </div>
    </>
  );
}
