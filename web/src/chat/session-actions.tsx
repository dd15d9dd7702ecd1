// What can be done with a whole session.

import { useSignal } from "@preact/signals";
import { Download, Ellipsis, GitBranch, Pencil, Trash2 } from "lucide-preact";
import type { JSX } from "preact";
import { call, getBlob, path } from "../api/client";
import type { Restoration, Session } from "../api/types";
import { conversation } from "../state/conversation";
import { attempt, notify } from "../state/notices";
import { go } from "../state/route";
import { t } from "../text/translate";
import { Diff } from "../ui/code";
import { Fold, Menu, MenuItem, Spinner } from "../ui/controls";
import { FormDialog, Problem, show } from "../ui/dialog";
import { useGet } from "../ui/load";

export function fork(id: string, through?: number): void {
  const made = call<Session>("POST", path`/sessions/${id}/fork`, { through });
  attempt(made.then(({ id }) => (go({ page: "chat", id }), notify(t("This is the new fork")))));
}

export async function download(id: string): Promise<void> {
  const href = URL.createObjectURL(await getBlob(path`/sessions/${id}/export`));
  Object.assign(document.createElement("a"), { href, download: `${id}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function rename(id: string, title: string): void {
  const save = (fields: FormData) => call("PATCH", path`/sessions/${id}`, { title: fields.get("title") });
  show(
    <FormDialog title={t("Rename")} action={t("Save")} onSubmit={save}>
      <input
        name="title"
        aria-label={t("Title")}
        defaultValue={title}
        required
        autofocus
        onFocus={(event) => event.currentTarget.select()}
      />
    </FormDialog>,
  );
}

function remove(id: string, title: string): void {
  const confirmed = async () => {
    await call("DELETE", path`/sessions/${id}`);
    if (conversation.value?.id === id) go({ page: "new" });
  };
  show(
    <FormDialog title={t("Delete this session?")} action={t("Delete")} danger onSubmit={confirmed}>
      <p>{t("“{title}” and its attachments will be gone for good. Its forks and your files stay.", { title })}</p>
    </FormDialog>,
  );
}

export function SessionMenu({ id, title }: { id: string; title: string }): JSX.Element {
  return (
    <Menu label={t("Session actions")} class="icon-button" face={<Ellipsis />}>
      <MenuItem icon={Pencil} label={t("Rename")} onClick={() => rename(id, title)} />
      <MenuItem icon={GitBranch} label={t("Fork")} onClick={() => fork(id)} />
      <MenuItem icon={Download} label={t("Export")} onClick={() => attempt(download(id))} />
      <MenuItem icon={Trash2} label={t("Delete")} danger onClick={() => remove(id, title)} />
    </Menu>
  );
}

export function rewind(id: string, turn: number): void {
  show(<Rewind id={id} turn={turn} />);
}

function Rewind({ id, turn }: { id: string; turn: number }): JSX.Element {
  const { value: plan, problem } = useGet<{ files: Restoration[]; state: string }>(
    path`/sessions/${id}/rewind?turn=${turn}`,
  );
  const overwrite = useSignal(false);
  const hasConflict = plan?.files.some(({ conflict }) => conflict);
  const apply = async () => {
    const body = { turn, state: plan?.state, overwrite: overwrite.value };
    go({ page: "chat", id: (await call<{ fork: string }>("POST", path`/sessions/${id}/rewind`, body)).fork });
  };
  const file = ({ path, diff, conflict, problem }: Restoration) => (
    <Fold
      class="tool"
      open={plan?.files.length === 1}
      summary={[
        <span class="subject">{conversation.value?.relative(path)}</span>,
        (conflict || problem) && <span class="badge warning">{problem ?? t("Changed since")}</span>,
      ]}
    >
      {() => <Diff text={diff} />}
    </Fold>
  );
  return (
    <FormDialog
      class="wide"
      title={t("Rewind to before this turn")}
      action={t("Rewind")}
      disabled={!plan || (hasConflict && !overwrite.value)}
      onSubmit={apply}
    >
      <p>{t("The session is forked there, and the agent's later edits are undone. What commands did stays.")}</p>
      {plan ? <div>{plan.files.map(file)}</div> : problem ? <Problem text={problem} /> : <Spinner />}
      {plan?.files.length === 0 && <p class="muted">{t("No file changes")}</p>}
      {hasConflict && (
        <label class="check">
          <input type="checkbox" onChange={(event) => (overwrite.value = event.currentTarget.checked)} />
          {t("Also discard the changes made since")}
        </label>
      )}
    </FormDialog>
  );
}
