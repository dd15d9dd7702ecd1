// One session: its chat or its trajectory.

import { useComputed } from "@preact/signals";
import { Bot, ChartNoAxesGantt, MessageSquare } from "lucide-preact";
import type { JSX } from "preact";
import { call } from "../api/client";
import type { Options, Session } from "../api/types";
import { Composer } from "../chat/composer";
import { Messages } from "../chat/messages";
import { Outbox } from "../chat/outbox";
import { Meter, ModelPicker, PermissionPicker } from "../chat/pickers";
import { Prompt } from "../chat/prompts";
import { SessionMenu } from "../chat/session-actions";
import { Strips } from "../chat/strips";
import type { Conversation } from "../state/conversation";
import { attempt } from "../state/notices";
import { go, href } from "../state/route";
import { overview } from "../state/server";
import { folderName } from "../text/format";
import { t } from "../text/translate";
import { Menu, MenuItem, Spinner } from "../ui/controls";
import { Problem } from "../ui/dialog";
import { TopBar } from "../ui/top-bar";
import { Trajectory } from "./trajectory";

interface Props {
  conversation: Conversation;
  page: "chat" | "trajectory";
  seq?: number;
}

export function SessionPage({ conversation, page, seq }: Props): JSX.Element {
  const [{ id }, session, missing] = [conversation, conversation.session.value, conversation.missing.value];
  const title = useComputed(() => conversation.state.value?.title).value ?? t("Untitled");
  if (missing !== undefined || !session) {
    return (
      <>
        <TopBar title="" />
        <div class="centered grow">{missing === undefined ? <Spinner /> : <Problem text={missing} />}</div>
      </>
    );
  }
  const { cwd, agentPreset, parentSession, delegationDepth } = session;
  const note = [
    <span title={cwd}>{[folderName(cwd), agentPreset].filter(Boolean).join(" · ")}</span>,
    parentSession && (
      <a href={href({ page: "chat", id: parentSession })}>{t(delegationDepth > 0 ? "Parent agent" : "Forked from")}</a>
    ),
  ];
  const tab = (to: Props["page"], icon: JSX.Element, label: string) => (
    <a href={href({ page: to, id })} aria-current={to === page && "page"} aria-label={label}>
      {icon} <span class="wide-only">{label}</span>
    </a>
  );
  return (
    <>
      <TopBar title={title} note={note}>
        <Subagents conversation={conversation} />
        <nav class="tabs">
          {tab("chat", <MessageSquare />, t("Chat"))}
          {tab("trajectory", <ChartNoAxesGantt />, t("Trajectory"))}
        </nav>
        <SessionMenu id={id} title={title} />
      </TopBar>
      {page === "chat" ? (
        <Messages conversation={conversation} seq={seq} />
      ) : (
        <Trajectory conversation={conversation} />
      )}
      {page === "chat" && <Dock conversation={conversation} session={session} />}
    </>
  );
}

function Dock({ conversation, session }: { conversation: Conversation; session: Session }): JSX.Element {
  const { id } = conversation;
  const { options, prompts, queue, running, usage } = conversation.state.value ?? session.state;
  const pickers = { options, change: (options: Options) => attempt(call("PATCH", conversation.at(), { options })) };
  // A subagent has its parent's.
  const isOwn = session.delegationDepth === 0;
  // Stopping discards the queue, so its text goes back to the composer.
  const stop = async () => {
    await call("POST", conversation.at("/cancel"));
    Outbox.of(id).restore(queue.map(({ text }) => text).join("\n\n"));
  };
  const send = (steer: boolean) => attempt(Outbox.of(id).send(() => Promise.resolve(id), steer));
  return (
    <div class="dock column">
      {prompts[0] && <Prompt key={prompts[0].id} conversation={conversation} prompt={prompts[0]} />}
      <Strips conversation={conversation} />
      <Composer session={id} cwd={session.cwd} send={send} stop={running ? () => attempt(stop()) : undefined}>
        {isOwn && <PermissionPicker {...pickers} />}
        <span class="grow" />
        {usage && usage.contextTokens > 0 && <Meter usage={usage} />}
        {isOwn && <ModelPicker {...pickers} />}
      </Composer>
    </div>
  );
}

function Subagents({ conversation }: { conversation: Conversation }): JSX.Element | null {
  const started = conversation.items.value.flatMap((item) => (item.kind === "tool" && item.subagents) || []);
  const labels = new Map(started.reverse().map(({ id, label }) => [id, label]));
  const isRunning = (id: string) => overview.value?.running.includes(id);
  if (labels.size === 0) return null;
  return (
    <Menu label={t("Subagents")} face={[started.some(({ id }) => isRunning(id)) ? <Spinner /> : <Bot />, labels.size]}>
      {[...labels].map(([id, label]) => (
        <MenuItem
          icon={Bot}
          label={label}
          note={t(isRunning(id) ? "Working" : "Idle")}
          onClick={() => go({ page: "chat", id })}
        />
      ))}
    </Menu>
  );
}
