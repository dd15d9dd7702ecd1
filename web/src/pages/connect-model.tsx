// The first-run dialog: a provider and its key, and then the model to use by default.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { ApiError, call, path } from "../api/client";
import type { Model, Provider } from "../api/types";
import { describe } from "../state/notices";
import { models, refreshSettings } from "../state/server";
import { asText } from "../text/format";
import { t } from "../text/translate";
import { Field, Select } from "../ui/controls";
import { FormDialog, Problem, show } from "../ui/dialog";
import { useGet } from "../ui/load";

const OTHER = "/other";
const APIS = ["openai-completions", "openai-responses", "anthropic-messages"];
const USUAL_WINDOW = 32_768;
/** Less does not hold the prompt and the tools. */
const SMALLEST_WINDOW = 4000;

export const setSetting = (path: string[], value: unknown): Promise<unknown> =>
  call("POST", "/settings", { path, value });

export function connectModel(provider?: string): void {
  show(<ChooseProvider initial={provider} />);
}

function ChooseProvider({ initial }: { initial?: string }): JSX.Element {
  const providers = useGet<{ providers: Provider[] }>("/providers").value?.providers ?? [];
  const chosen = useSignal(initial);
  const provider =
    chosen.value === OTHER ? undefined : (providers.find(({ id }) => id === chosen.value) ?? providers[0]);

  const connect = async (fields: FormData) => {
    const field = (name: string) => asText(fields.get(name)).trim();
    const [id, key] = [provider?.id ?? field("id"), field("key")];
    const keyName = provider ? provider.keyName : key && `${id.toUpperCase().replace(/\W/g, "_")}_API_KEY`;
    if (!provider && providers.some((other) => other.id === id))
      throw new Error(t("There is a provider of that name already"));
    if (key && keyName) await call("PUT", path`/credentials/${keyName}`, { value: key });
    if (!provider)
      await setSetting(["providers", id], {
        api: field("api"),
        baseURL: field("url"),
        apiKeyEnv: keyName || undefined,
      });
    let [found, problem] = [[] as Model[], ""];
    try {
      found = (await call<{ models: Model[] }>("POST", path`/providers/${id}/discover`)).models;
    } catch (error) {
      if (error instanceof ApiError && ["AUTH", "MISSING_CREDENTIAL", "INVALID_ROUTE"].includes(error.code))
        throw error;
      problem = describe(error);
    }
    await refreshSettings();
    show(<ChooseModel provider={id} found={found} problem={problem} />);
    return false;
  };

  const options = providers.map(({ id, name }): [string, string] => [id, name]);
  const keyNote = provider?.key
    ? t("Leave it empty to keep the key that is set.")
    : t("It is stored on this machine, and sent only to this provider.");
  return (
    <FormDialog
      title={t("Connect a model")}
      action={t("Continue")}
      disabled={providers.length === 0}
      onSubmit={connect}
    >
      <Field label={t("Provider")} note={provider?.baseURL ?? undefined}>
        <Select
          value={provider?.id ?? OTHER}
          options={[...options, [OTHER, t("Another server")]]}
          onChange={(id) => (chosen.value = id)}
        />
      </Field>
      {chosen.value === OTHER && [
        <Field label={t("Name")}>
          <input name="id" required pattern="[A-Za-z][A-Za-z0-9_\-]*" placeholder="local" />
        </Field>,
        <Field label={t("Base URL")}>
          <input name="url" type="url" required placeholder="http://127.0.0.1:8000/v1" />
        </Field>,
        <Field label={t("Protocol")}>
          <select name="api">
            {APIS.map((api) => (
              <option>{api}</option>
            ))}
          </select>
        </Field>,
      ]}
      {(!provider || (provider.keyName && provider.key !== "environment")) && (
        <Field label={t("API key")} note={keyNote}>
          <input name="key" type="password" autocomplete="off" autofocus required={provider && !provider.key} />
        </Field>
      )}
    </FormDialog>
  );
}

function ChooseModel({ provider, found, problem }: { provider: string; found: Model[]; problem: string }): JSX.Element {
  const listed = models.value?.models.filter((model) => model.provider === provider) ?? [];
  const offered = listed.length > 0 ? listed : found;
  const nameOf = ({ id }: Model) => id.slice(provider.length + 1);
  const chosen = useSignal(offered[0] && nameOf(offered[0]));
  const reported = found.find((model) => nameOf(model) === chosen.value)?.contextWindow;
  const choose = async (fields: FormData) => {
    const name = asText(fields.get("model")).trim();
    // Without its window, the conversation would be summarized too late.
    const contextWindow = listed.length === 0 && (reported || Number(fields.get("window")));
    if (contextWindow) await setSetting(["providers", provider, "defaults", "contextWindow"], contextWindow);
    await setSetting(["model"], `${provider}/${name}`);
    await refreshSettings();
  };
  return (
    <FormDialog title={t("Choose the default model")} action={t("Save")} onSubmit={choose}>
      <Field label={t("Model")}>
        {offered.length > 0 ? (
          <select name="model" onChange={({ currentTarget }) => (chosen.value = currentTarget.value)}>
            {offered.map((model) => (
              <option value={nameOf(model)}>{model.name}</option>
            ))}
          </select>
        ) : (
          <input name="model" required />
        )}
      </Field>
      {listed.length === 0 && !reported && (
        <Field
          label={t("Its context window on that server, in tokens")}
          note={
            provider === "ollama"
              ? t("Ollama gives most machines 4096, unless OLLAMA_CONTEXT_LENGTH is set.")
              : undefined
          }
        >
          <input name="window" type="number" required min={SMALLEST_WINDOW} defaultValue={USUAL_WINDOW} />
        </Field>
      )}
      <Problem text={problem && t("The server could not be asked for its models: {problem}", { problem })} />
    </FormDialog>
  );
}
