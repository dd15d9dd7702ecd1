// What a dropped component asks for, and installing it or swapping it in.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { call, get, path } from "../api/client";
import type { Review, Row } from "../api/types";
import { attempt, notify } from "../state/notices";
import { asText, reveal } from "../text/format";
import { t } from "../text/translate";
import { Field, Select } from "../ui/controls";
import { FormDialog, show } from "../ui/dialog";
import { SchemaFields, readFields } from "../ui/schema-fields";

/** Many rows offer these at once, so offering one says nothing about which row a plugin is meant for. */
const SHARED =
  /^(tools\/tool|user\/command|prompt\/(section|fact)|llm\/(adapter|route|stream)|web\/(route|panel|card))$/;

interface Plan {
  /** Empty for a new row. */
  row: string;
  review: Review;
}

async function inspect(component: Blob, row: string): Promise<Plan> {
  return { row, review: await call<Review>("POST", row ? path`/inspect?row=${row}` : "/inspect", component) };
}

export function reviewPlugin(file?: File): void {
  const open = async (component: Blob) => {
    const [plan, { plugins }] = await Promise.all([inspect(component, ""), get<{ plugins: Row[] }>("/plugins")]);
    const rows = plugins.filter(({ preset }) => preset === null);
    const { name, offers } = plan.review;
    const isRival = ({ grant, status }: Row) =>
      status === "active" && grant.provide?.some((offer) => offers.includes(offer) && !SHARED.test(offer));
    const likely = rows.find((row) => row.name === name) ?? rows.find(isRival);
    show(
      <ReviewDialog component={component} rows={rows} initial={likely ? await inspect(component, likely.id) : plan} />,
    );
  };
  // Read once, so that what is installed is what was shown, even if the file changes.
  if (file) attempt(file.arrayBuffer().then((bytes) => open(new Blob([bytes], { type: "application/wasm" }))));
}

function ReviewDialog({ component, rows, initial }: { component: Blob; rows: Row[]; initial: Plan }): JSX.Element {
  const plan = useSignal(initial);
  const { row, review } = plan.value;
  const widens = review.widens.length > 0;
  const install = async (fields: FormData) => {
    const [id, config] = [row || asText(fields.get("id")), JSON.stringify(readFields(review.config, fields, {}))];
    if (row) await call("PUT", path`/plugins/${row}?widen=${String(widens)}`, component);
    else await call("POST", path`/plugins?id=${id}` + (config === "{}" ? "" : path`&config=${config}`), component);
    notify(t(row ? "The plugin in {row} was swapped" : "{row} was installed", { row: id }));
  };
  const places = rows.map(({ id }): [string, string] => [id, t("In the place of {row}", { row: id })]);
  return (
    <FormDialog
      title={`${review.name} ${review.version}`}
      action={t(row ? (widens ? "Grant and swap" : "Swap") : "Grant and install")}
      onSubmit={install}
    >
      <p>
        {review.description} <small class="mono">sha256 {review.sha256.slice(0, 16)}</small>
      </p>
      <Field label={t("Where")}>
        <Select
          value={row}
          options={[["", t("In a new row")], ...places]}
          onChange={(id) => attempt(inspect(component, id).then((next) => (plan.value = next)))}
        />
      </Field>
      {widens && <Powers warning heading={t("Beyond what the row has now, it")} powers={review.widens} />}
      <Powers
        heading={t("This plugin")}
        powers={row ? [...new Set([...review.granted, ...review.widens])] : review.powers}
      />
      {!row && [
        <Field label={t("Name")}>
          <input name="id" required defaultValue={review.name} />
        </Field>,
        <SchemaFields schema={review.config} value={{}} />,
      ]}
    </FormDialog>
  );
}

export function Powers({
  heading,
  powers,
  warning,
}: {
  heading: string;
  powers: string[];
  warning?: boolean;
}): JSX.Element {
  return (
    <div class={warning ? "powers warning" : "powers"}>
      <h3>{heading}</h3>
      <ul>
        {(powers.length > 0 ? powers : [t("can only compute, and keep data of its own")]).map((power) => (
          <li>{reveal(power)}</li>
        ))}
      </ul>
    </div>
  );
}
