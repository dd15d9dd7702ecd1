// The live tree of plugins: what each may do and has done, and changes to it.

import { useSignal } from "@preact/signals";
import { Upload } from "lucide-preact";
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { call, path } from "../api/client";
import type { Row } from "../api/types";
import { attempt, notify } from "../state/notices";
import { info, revision } from "../state/server";
import { count, duration, pretty } from "../text/format";
import { t, type Phrase } from "../text/translate";
import { Code } from "../ui/code";
import { Fold } from "../ui/controls";
import { FormDialog, Problem, show } from "../ui/dialog";
import { useGet, useTick } from "../ui/load";
import { SchemaFields, hasFields, readFields } from "../ui/schema-fields";
import { TopBar } from "../ui/top-bar";
import { Powers, reviewPlugin } from "./review-plugin";

const STATUS: Record<Row["status"], Phrase> = {
  active: "Active",
  pending: "Waiting",
  failed: "Failed",
  disabled: "Disabled",
};

export function Plugins(): JSX.Element {
  const { value, problem } = useGet<{ plugins: Row[] }>("/plugins", `${revision.value} ${useTick(2000)}`);
  const [filter, chooser] = [useSignal(""), useRef<HTMLInputElement>(null)];
  const all = value?.plugins ?? [];
  const words = ({ id, description, entries }: Row) => [id, description, ...entries.map(({ name }) => name)].join(" ");
  const shown = all.filter((row) => words(row).toLowerCase().includes(filter.value.trim().toLowerCase()));
  const groupOf = ({ preset, shipped }: Row) =>
    preset ? t("Preset {name}", { name: preset }) : t(shipped ? "Shipped with tenon" : "Installed by you");
  const groups = new Set([...shown.filter(({ shipped }) => !shipped), ...shown].map(groupOf));
  const group = (name: string) => (
    <section key={name}>
      <div class="group-heading">
        <h2 class="grow">{name}</h2>
        {(["Calls", "Time", "Failures"] as const).map((column) => (
          <small class="figure wide-only">{t(column)}</small>
        ))}
      </div>
      <div class="group">
        {shown
          .filter((row) => groupOf(row) === name)
          .map((row) => (
            <RowView key={row.id} row={row} />
          ))}
      </div>
    </section>
  );
  return (
    <>
      <TopBar
        title={t("Plugins")}
        note={value && t("{count} active", { count: all.filter(({ status }) => status === "active").length })}
      />
      <div class="scroller">
        <div class="column page plugins">
          {info.value?.local && (
            <button class="drop-zone" onClick={() => chooser.current?.click()}>
              <Upload /> <b>{t("Drop a .wasm file, or choose one")}</b>
              <small>{t("You see what it asks for before anything is installed or swapped.")}</small>
            </button>
          )}
          <input
            ref={chooser}
            type="file"
            accept=".wasm"
            hidden
            onChange={({ currentTarget: input }) => (reviewPlugin(input.files?.[0]), (input.value = ""))}
          />
          <input
            type="search"
            aria-label={t("Filter plugins")}
            placeholder={t("Filter plugins")}
            onInput={(event) => (filter.value = event.currentTarget.value)}
          />
          <Problem text={problem} />
          {[...groups].map(group)}
        </div>
      </div>
    </>
  );
}

function RowView({ row }: { row: Row }): JSX.Element {
  const { id, status, description, calls, busyMs, failures } = row;
  const summary = [
    <span class={`dot ${status}`} role="img" aria-label={t(STATUS[status])} />,
    <b>{id}</b>,
    <span class="subject">{description}</span>,
    status !== "active" && <span class={status === "disabled" ? "badge" : "badge bad"}>{t(STATUS[status])}</span>,
    <span class="figure wide-only">{count(calls)}</span>,
    <span class="figure wide-only">{calls > 0 ? duration(busyMs) : "–"}</span>,
    <span class={failures > 0 ? "figure wide-only bad" : "figure wide-only"}>{failures}</span>,
  ];
  return (
    <Fold class="plugin" summary={summary}>
      {() => <Details row={row} />}
    </Fold>
  );
}

function Details({ row }: { row: Row }): JSX.Element {
  const { id, name, version, sha256, origin, status, entries } = row;
  const at = path`/plugins/${id}`;
  const button = (label: Phrase, onClick: () => void) => (
    <button class="button" onClick={onClick}>
      {t(label)}
    </button>
  );
  const change = (label: Phrase, done: Phrase, ...request: Parameters<typeof call>) =>
    button(label, () => attempt(call(...request).then(() => notify(t(done, { row: id })))));
  const removal = (
    <FormDialog
      title={t("Remove {name}?", { name: id })}
      action={t("Remove")}
      danger
      onSubmit={() => call("DELETE", at)}
    >
      <p>{t("Your changes to this row are deleted. One that ships with tenon goes back to how it came.")}</p>
    </FormDialog>
  );
  return (
    <>
      <p class="narrow-only">{row.description}</p>
      <Problem text={row.reason} />
      <Powers heading={t("This plugin")} powers={row.powers} />
      {entries.length > 0 && (
        <div class="row wrap">
          {entries.slice(0, 60).map((entry) => (
            <code class="badge" title={entry.kind}>
              {entry.name}
            </code>
          ))}
        </div>
      )}
      <small>{[name && `${name} ${version}`, sha256?.slice(0, 12), origin].filter(Boolean).join(" · ")}</small>
      <small class="narrow-only">{`${t("Calls")} ${count(row.calls)} · ${t("Time")} ${duration(row.busyMs)} · ${t("Failures")} ${row.failures}`}</small>
      {info.value?.local && row.preset === null && (
        <div class="row wrap">
          {hasFields(row.schema) && button("Configure", () => show(<Configure row={row} />))}
          {status === "disabled"
            ? change("Enable", "{row} is on", "PATCH", at, { disabled: false })
            : !row.required && change("Disable", "{row} is off", "PATCH", at, { disabled: true })}
          {row.canRollBack && change("Roll back", "{row} was rolled back", "POST", `${at}/rollback`)}
          {!row.shipped && button("Remove", () => show(removal))}
        </div>
      )}
    </>
  );
}

function Configure({ row: { id, schema, config } }: { row: Row }): JSX.Element {
  // Saving from a form would turn a variable into plain text.
  const hasVariables = pretty(config).includes("${");
  const save = (fields: FormData) =>
    call("PATCH", path`/plugins/${id}`, { config: readFields(schema, fields, config ?? {}) });
  return (
    <FormDialog title={t("Configure {row}", { row: id })} action={t("Save")} disabled={hasVariables} onSubmit={save}>
      {hasVariables ? (
        [
          <p>{t("This configuration uses variables, so change it in patch.yml.")}</p>,
          <Code text={pretty(config)} language="json" />,
        ]
      ) : (
        <SchemaFields schema={schema} value={config ?? {}} />
      )}
    </FormDialog>
  );
}
