// Approvals and questions. None takes the focus, so that typing cannot answer one by accident.

import { useSignal } from "@preact/signals";
import { MessageCircleQuestion, ShieldAlert } from "lucide-preact";
import type { JSX } from "preact";
import { call, path } from "../api/client";
import type { Approval, Question, Questions } from "../api/types";
import type { Conversation } from "../state/conversation";
import { attempt } from "../state/notices";
import { asText, reveal } from "../text/format";
import { t } from "../text/translate";
import { Code, Diff } from "../ui/code";
import { Markdown } from "../ui/markdown";

export function Prompt({
  conversation,
  prompt,
}: {
  conversation: Conversation;
  prompt: Approval | Questions;
}): JSX.Element {
  const busy = useSignal(false);
  const answer = (body: object) => {
    busy.value = true;
    attempt(call("POST", conversation.at(path`/prompts/${prompt.id}`), body).finally(() => (busy.value = false)));
  };
  return (
    <fieldset class={`prompt ${prompt.kind}`} disabled={busy.value} aria-live="polite">
      {prompt.kind === "approval" ? (
        <ApprovalForm approval={prompt} answer={answer} />
      ) : (
        <QuestionsForm questions={prompt.questions} answer={answer} />
      )}
    </fieldset>
  );
}

function ApprovalForm({ approval, answer }: { approval: Approval; answer: (body: object) => void }): JSX.Element {
  const { toolName, reason, format, rule } = approval;
  const preview = reveal(approval.preview);
  const language = format === "command" ? "bash" : (format ?? "");
  return (
    <>
      <h2>
        <ShieldAlert /> {t("{tool} needs your approval", { tool: toolName })}
      </h2>
      <div class="content">
        <p>{reveal(reason)}</p>
        {preview && (format === "diff" ? <Diff whole text={preview} /> : <Code text={preview} language={language} />)}
        {rule && <small>{t("For this session allows: {rule}", { rule: reveal(rule) })}</small>}
      </div>
      <footer>
        <button class="button" onClick={() => answer({ outcome: "rejected" })}>
          {t("Reject")}
        </button>
        {rule && (
          <button class="button" onClick={() => answer({ outcome: "allowed-for-session" })}>
            {t("For this session")}
          </button>
        )}
        <button class="button primary" onClick={() => answer({ outcome: "allowed-once" })}>
          {t("Allow once")}
        </button>
      </footer>
    </>
  );
}

function QuestionsForm({ questions, answer }: { questions: Question[]; answer: (body: object) => void }): JSX.Element {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const answers = questions.map(({ id }, at) => ({
      id,
      selected: form.getAll(`selected${at}`),
      custom: asText(form.get(`custom${at}`)).trim() || null,
    }));
    answer({ answers });
  };
  const views = questions.map(({ text, header, detail, choices, multiSelect }, at) => (
    <section>
      <h2>
        <MessageCircleQuestion /> <span class="grow">{text}</span> {header && <span class="badge">{header}</span>}
      </h2>
      {detail && <div class="detail">{<Markdown text={detail} />}</div>}
      {choices.map(({ label, description }) => (
        <label class="choice">
          <input type={multiSelect ? "checkbox" : "radio"} name={`selected${at}`} value={label} />
          <span>
            {label} {description && <small>{description}</small>}
          </span>
        </label>
      ))}
      <input
        name={`custom${at}`}
        autocomplete="off"
        aria-label={t("Your own answer")}
        placeholder={t("Your own answer")}
      />
    </section>
  ));
  return (
    <form onSubmit={submit}>
      <div class="content">{views}</div>
      <footer>
        <button type="button" class="button" onClick={() => answer({ answers: [] })}>
          {t("Skip")}
        </button>
        <button class="button primary">{t("Answer")}</button>
      </footer>
    </form>
  );
}
