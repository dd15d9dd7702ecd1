// A tool call as one line that unfolds. Tools that are not known here get a card from their arguments.

import * as icons from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import type { Goal, Json, Todo } from "../api/types";
import { conversation } from "../state/conversation";
import { href } from "../state/route";
import { extensions, overview } from "../state/server";
import { textOf, type ToolCall } from "../state/transcript";
import { asText, parseObject, pretty, withoutColours } from "../text/format";
import { t, type Phrase } from "../text/translate";
import { Code, Diff } from "../ui/code";
import { Fold, Spinner } from "../ui/controls";
import { Frame } from "../ui/frame";
import { Markdown } from "../ui/markdown";
import { Images } from "./image";

interface Parts {
  input: Json;
  output: string;
  meta: Json;
  call: ToolCall;
}

interface Look {
  icon: icons.LucideIcon;
  verb?: Phrase;
  subject?: (parts: Parts) => string;
  /** In place of the arguments and the output. */
  body?: (parts: Parts) => ComponentChildren;
  open?: boolean;
}

const TELLING = ["command", "pattern", "query", "url", "file_path", "path", "description", "name", "objective"];
const MAX_INNER = 200;
const PHASES = { active: "Begun", paused: "Paused", blocked: "Blocked", complete: "Reached" } as const;

const Output = ({ text }: { text: string }) => (text ? <Code text={withoutColours(text)} /> : null);
const plain = ({ output }: Parts) => <Output text={output} />;
const prose = (text: string) => <div class="padded">{<Markdown text={text} />}</div>;
const listOf = (value: unknown) => (Array.isArray(value) ? (value as Json[]) : []);

const change = ({ meta, output }: Parts) => (meta.diff ? <Diff text={asText(meta.diff)} /> : <Output text={output} />);

function program(source: unknown, language: string, { call, output }: Parts): JSX.Element {
  const inner = call.inner ?? [];
  return (
    <>
      <Code text={asText(source)} language={language} />
      {inner.length > 0 && (
        <div class="inner-calls">
          {inner.length > MAX_INNER && (
            <small>{t("{count} earlier calls are in the trajectory", { count: inner.length - MAX_INNER })}</small>
          )}
          {inner.slice(-MAX_INNER).map((made) => (
            <ToolCard key={made.id} call={made} />
          ))}
        </div>
      )}
      <Output text={call.progress?.join("\n") ?? ""} />
      <Output text={output} />
    </>
  );
}

const subagent: Look = {
  icon: icons.Bot,
  verb: "Subagent",
  body: ({ input, output }) => [
    <div class="padded muted pre-wrap">{asText(input.prompt)}</div>,
    output && prose(output),
  ],
};

function sources({ meta, output }: Parts): ComponentChildren {
  const links = listOf(meta.sources).map(({ url, title, snippet }) => (
    <li>
      <a
        href={/^https?:/i.test(asText(url)) ? asText(url) : undefined}
        target="_blank"
        rel="noopener noreferrer"
        title={asText(url)}
      >
        {asText(title) || asText(url)}
      </a>
      <small>{asText(snippet)}</small>
    </li>
  ));
  return links.length > 0
    ? [meta.answer ? prose(asText(meta.answer)) : null, <ul class="padded sources">{links}</ul>]
    : prose(output);
}

/** Instructions come in a frame, whose first line is for the model. A skill's other files come as they are. */
function skill({ output }: Parts): JSX.Element {
  const instructions = /^<skill>\n.*\n([^]*)<\/skill>\s*$/.exec(output)?.[1];
  return instructions === undefined ? <Output text={output} /> : prose(instructions);
}

function goal({ output }: Parts): JSX.Element {
  const state = parseObject(output).goal as Goal | null | undefined;
  return state ? <div class="padded row">{<GoalLine goal={state} />}</div> : <Output text={output} />;
}

export function GoalLine({ goal: { objective, phase, round, blockedReason } }: { goal: Goal }): JSX.Element {
  const label = phase === "active" && round > 0 ? "Round {round}" : (PHASES[phase] ?? "Blocked");
  const text = [objective, blockedReason].map(asText).filter(Boolean).join(" · ");
  return (
    <>
      <icons.Target />
      <span class="subject" title={text}>
        {text}
      </span>
      <span class="badge">{t(label, { round })}</span>
    </>
  );
}

function Subagents({ subagents = [] }: ToolCall): JSX.Element | null {
  const links = subagents.slice(-MAX_INNER).map(({ id, label }) => (
    <a class="badge accent" href={href({ page: "chat", id })}>
      {overview.value?.running.includes(id) ? <Spinner /> : <icons.Bot />} {label}
    </a>
  ));
  return links.length > 0 ? <div class="padded row wrap subagents">{links}</div> : null;
}

const LOOKS: Record<string, Look> = {
  bash: { icon: icons.SquareTerminal, verb: "Run", body: (parts) => program(parts.input.command, "bash", parts) },
  read: { icon: icons.FileText, verb: "Read", body: plain },
  read_image: { icon: icons.Image, verb: "Read", body: plain, open: true },
  write: { icon: icons.FilePlus, verb: "Write", body: change },
  edit: { icon: icons.FilePen, verb: "Edit", body: change, open: true },
  str_replace_editor: {
    icon: icons.FilePen,
    subject: ({ input }) => `${asText(input.command)} ${asText(input.path)}`,
    body: change,
  },
  grep: { icon: icons.Search, verb: "Search", body: plain },
  glob: { icon: icons.FolderSearch, verb: "Find files", body: plain },
  web_search: { icon: icons.Globe, verb: "Search the web", body: sources },
  web_fetch: { icon: icons.Globe, verb: "Fetch", body: ({ output }) => prose(output) },
  skill: { icon: icons.BookOpen, verb: "Skill", body: skill },
  create_goal: { icon: icons.Target, verb: "Set a goal", body: goal },
  get_goal: { icon: icons.Target, verb: "Check the goal", body: goal },
  update_goal: {
    icon: icons.Target,
    verb: "Update the goal",
    subject: ({ input }) => asText(input.action),
    body: goal,
  },
  run_code: {
    icon: icons.Braces,
    verb: "Run code",
    subject: ({ input }) => asText(input.description),
    body: (parts) => program(parts.input.code, "typescript", parts),
  },
  workflow: {
    icon: icons.Workflow,
    verb: "Workflow",
    subject: ({ input }) => asText((input.meta as Json | undefined)?.name),
    body: (parts) => program(parts.input.script, "javascript", parts),
  },
  todo_write: {
    icon: icons.ListChecks,
    verb: "Update the to-do list",
    body: ({ input }) => <Todos todos={listOf(input.todos) as unknown as Todo[]} />,
  },
  exit_plan_mode: {
    icon: icons.Map,
    verb: "Plan",
    subject: ({ input }) =>
      asText(input.plan)
        .replace(/^#+\s*/, "")
        .split("\n")[0] ?? "",
    body: ({ input, output }) => [prose(asText(input.plan)), <Output text={output} />],
  },
  ask_user_question: {
    icon: icons.MessageCircleQuestion,
    verb: "Ask",
    subject: ({ input }) =>
      listOf(input.questions)
        .map(({ question }) => asText(question))
        .join(" "),
    body: plain,
  },
  plugin_define: {
    icon: icons.Puzzle,
    verb: "Write a plugin",
    body: (parts) => program((parts.input.code as Json | undefined)?.host ?? parts.input.code, "javascript", parts),
  },
  plugin_run: { icon: icons.Puzzle, verb: "Start a plugin", body: plain },
  plugin_stop: { icon: icons.Puzzle, verb: "Stop a plugin", body: plain },
  plugin_undefine: { icon: icons.Puzzle, verb: "Remove a plugin", body: plain },
  subagent,
  subagent_fork: subagent,
};

const FAMILIES: [RegExp, icons.LucideIcon][] = [
  [/^mcp_/, icons.Plug],
  [/^plugin_/, icons.Puzzle],
  [/^(job|terminal)_/, icons.SquareTerminal],
  [/^(send_message|report)$|_agents?$/, icons.Bot],
  [/^(session_|lsp$)/, icons.Search],
];

function lookOf(name: string): Look {
  const icon = FAMILIES.find(([names]) => names.test(name))?.[1] ?? icons.Wrench;
  return Object.hasOwn(LOOKS, name) ? LOOKS[name]! : { icon };
}

function subjectOf({ input }: Parts): string {
  const text = [...TELLING.map((key) => input[key]), ...Object.values(input)].find(
    (value) => typeof value === "string",
  );
  return conversation.value?.relative(text ?? "") ?? "";
}

export function ToolCard({ call }: { call: ToolCall }): JSX.Element {
  const parts = { call, input: parseObject(call.arguments), output: textOf(call.result ?? []), meta: call.meta ?? {} };
  const { icon: Icon, verb, subject = subjectOf, body, open } = lookOf(call.name);
  const card = extensions.value.cards.find(({ name }) => name === call.name);
  const summary = (
    <>
      {call.result ? <Icon /> : <Spinner />}
      <b>{verb ? t(verb) : call.name.replace(/^mcp__(.+?)__/, "$1 · ")}</b>
      <span class="subject">{subject(parts).slice(0, 300)}</span>
      <Outcome {...parts} />
    </>
  );
  const details = () => {
    const { input, output, meta } = parts;
    if (card && call.result) {
      return (
        <Frame
          fitted
          extension={card}
          context={{ call: { name: call.name, input, output, meta, failed: call.failed ?? false } }}
        />
      );
    }
    const shown = Object.keys(input).length > 0 ? pretty(input) : call.arguments.replace(/^\{\s*\}$/, "");
    const isKnown = body && (!call.failed || call.inner || call.name === "bash");
    return [
      isKnown ? body(parts) : [shown && <Code text={shown} language="json" />, plain(parts)],
      <Images content={call.result ?? []} />,
      <Subagents {...call} />,
    ];
  };
  const startsOpen = Boolean(open ?? card) && call.result !== undefined && !call.failed;
  return (
    <Fold class="tool" summary={summary} open={startsOpen}>
      {details}
    </Fold>
  );
}

function Outcome({ call, meta }: Parts): JSX.Element | null {
  if (call.approval === "asked") return <span class="badge warning">{t("Needs approval")}</span>;
  if (call.approval === "rejected") return <span class="badge bad">{t("Rejected")}</span>;
  if (call.failed) return <span class="badge bad">{t("Failed")}</span>;
  if (typeof meta.exitCode === "number" && meta.exitCode !== 0)
    return <span class="badge warning">{t("Exit {code}", { code: meta.exitCode })}</span>;
  if (typeof meta.added === "number") {
    return (
      <span class="figures">
        <span class="good">+{meta.added}</span> <span class="bad">−{Number(meta.removed)}</span>
      </span>
    );
  }
  if (call.inner) return <span class="figures">{t("Calls: {count}", { count: call.inner.length })}</span>;
  return typeof meta.total === "number" ? (
    <span class="figures">{t("{count} found", { count: meta.total })}</span>
  ) : null;
}

export function Todos({ todos }: { todos: Todo[] }): JSX.Element {
  const entries = todos.map(({ content, status }) => (
    <li data-status={status}>
      {status === "completed" ? (
        <icons.CircleCheck />
      ) : status === "in_progress" ? (
        <icons.CircleDot />
      ) : (
        <icons.Circle />
      )}
      {asText(content)}
    </li>
  ));
  return <ul class="todos">{entries}</ul>;
}
