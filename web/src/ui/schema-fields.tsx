// A form's fields from a JSON Schema, and the object that they make. The server checks it in full.

import type { JSX } from "preact";
import type { Json, Schema } from "../api/types";
import { asText, pretty } from "../text/format";
import { t } from "../text/translate";
import { Field } from "./controls";

type Kind = "choice" | "number" | "text" | "json";

const choicesOf = (schema: Schema) => schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined);
const properties = (schema: Schema | null) => Object.entries(schema?.properties ?? {});
export const hasFields = (schema: Schema | null): boolean => properties(schema).length > 0;

function kindOf(schema: Schema): Kind {
  if (choicesOf(schema)) return "choice";
  return schema.type === "string" ? "text" : schema.type === "integer" || schema.type === "number" ? "number" : "json";
}

export function SchemaFields({ schema, value }: { schema: Schema | null; value: Json }): JSX.Element {
  const fields = properties(schema).map(([name, property]) => (
    <Field key={name} label={name} note={property.description}>
      <Input
        name={`config.${name}`}
        schema={property}
        value={value[name]}
        required={schema?.required?.includes(name)}
      />
    </Field>
  ));
  return <>{fields}</>;
}

function Input({
  schema,
  value,
  ...common
}: {
  name: string;
  schema: Schema;
  value: unknown;
  required?: boolean;
}): JSX.Element {
  const show = (given: unknown) => (given === undefined ? "" : asText(given) || pretty(given));
  const placeholder = show(schema.default);
  switch (kindOf(schema)) {
    case "choice":
      return (
        <select {...common}>
          <option value="">{t("Default") + (placeholder && ` (${placeholder})`)}</option>
          {choicesOf(schema)?.map((choice) => (
            <option value={pretty(choice)} selected={choice === value}>
              {show(choice)}
            </option>
          ))}
        </select>
      );
    case "number": {
      const range = { min: schema.minimum, max: schema.maximum, step: schema.type === "integer" ? 1 : "any" };
      return <input {...common} {...range} type="number" placeholder={placeholder} defaultValue={show(value)} />;
    }
    case "text":
      return <textarea {...common} rows={1} placeholder={placeholder} defaultValue={asText(value)} />;
    case "json":
      return (
        <textarea
          {...common}
          class="mono"
          rows={2}
          placeholder={placeholder || "JSON"}
          defaultValue={value === undefined ? "" : pretty(value)}
        />
      );
  }
}

/** An empty field leaves its key out. Keys that the schema does not list stay as they are in `before`. */
export function readFields(schema: Schema | null, form: FormData, before: Json): Json {
  const config = { ...before };
  for (const [name, property] of properties(schema)) {
    const [text, kind] = [asText(form.get(`config.${name}`)), kindOf(property)];
    try {
      config[name] =
        text === "" ? undefined : kind === "text" ? text : kind === "number" ? Number(text) : JSON.parse(text);
    } catch {
      throw new Error(t("{name} is not valid JSON", { name }));
    }
  }
  return config;
}
