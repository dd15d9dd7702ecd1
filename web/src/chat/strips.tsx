// What stands above the composer: the goal, the to-do list, background jobs and waiting messages.

import { Clock, CornerDownRight, ListChecks, Pencil, X } from "lucide-preact";
import type { JSX } from "preact";
import { call, path } from "../api/client";
import type { Queued } from "../api/types";
import type { Conversation } from "../state/conversation";
import { attempt } from "../state/notices";
import { asText } from "../text/format";
import { t } from "../text/translate";
import { Fold, IconButton, Spinner } from "../ui/controls";
import { Outbox } from "./outbox";
import { GoalLine, Todos } from "./tool-card";

export function Strips({ conversation }: { conversation: Conversation }): JSX.Element {
  const { "todo/write": list, "goal/change": change } = conversation.standing.value;
  const [todos, goal] = [Array.isArray(list?.todos) ? list.todos : [], change?.goal];
  const { queue = [], jobs = [] } = conversation.state.value ?? {};
  const open = todos.filter(({ status }) => status !== "completed");
  const next = open.find(({ status }) => status === "in_progress") ?? open[0];
  const progress = [
    <ListChecks />,
    <b>{`${todos.length - open.length}/${todos.length}`}</b>,
    <span class="subject">{asText(next?.content)}</span>,
  ];
  return (
    <div class="strips">
      {goal && goal.phase !== "complete" && <div class="strip">{<GoalLine goal={goal} />}</div>}
      {next && <Fold summary={progress}>{() => <Todos todos={todos} />}</Fold>}
      {jobs.map(({ id, label }) => (
        <div key={id} class="strip">
          <Spinner /> <span class="subject">{label}</span> <span class="badge">{id}</span>
        </div>
      ))}
      {queue.map((message) => (
        <Waiting key={message.id} conversation={conversation} message={message} />
      ))}
    </div>
  );
}

function Waiting({
  conversation,
  message: { id, text, images, delivery },
}: {
  conversation: Conversation;
  message: Queued;
}): JSX.Element {
  const at = conversation.at(path`/messages/${id}`);
  const edit = () => attempt(call("DELETE", at).then(() => Outbox.of(conversation.id).restore(text)));
  return (
    <div class="strip queued">
      {delivery === "steer" ? <CornerDownRight /> : <Clock />}
      <span class="subject">{text || t("Image")}</span>
      <small>{t(delivery === "steer" ? "Next step" : "Next turn")}</small>
      {delivery !== "steer" && (
        <IconButton
          icon={CornerDownRight}
          label={t("Steer now")}
          onClick={() => attempt(call("POST", `${at}/steer`))}
        />
      )}
      {images === 0 && <IconButton icon={Pencil} label={t("Edit")} onClick={edit} />}
      <IconButton icon={X} label={t("Remove")} onClick={() => attempt(call("DELETE", at))} />
    </div>
  );
}
