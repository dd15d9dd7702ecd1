// This browser's preferences, and the user's defaults and providers.

import { Plus, Trash2 } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { call, path } from "../api/client";
import type { Provider } from "../api/types";
import { PERMISSIONS, choosePermission } from "../chat/pickers";
import { attempt } from "../state/notices";
import { language, theme, whileBusy } from "../state/preferences";
import { info, models, refreshSettings } from "../state/server";
import { t, type Phrase } from "../text/translate";
import { IconButton, Select } from "../ui/controls";
import { FormDialog, Problem, dialog, show } from "../ui/dialog";
import { useGet } from "../ui/load";
import { TopBar } from "../ui/top-bar";
import { connectModel, setSetting } from "./connect-model";

const SHORTCUTS: [Phrase, string][] = [
  ["Search sessions", "Ctrl K"],
  ["New session", "Ctrl Shift O"],
  ["Previous or next session", "Alt ↑ ↓"],
  ["New line", "Shift Enter"],
  ["Stop", "Esc"],
];

function Line({
  label,
  note,
  children,
}: {
  label: string;
  note?: string | null;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <div class="setting">
      <span class="grow">
        {label} {note && <small>{note}</small>}
      </span>
      {children}
    </div>
  );
}

function Choice<T extends string>(props: Parameters<typeof Select<T>>[0] & { label: string }): JSX.Element {
  return <Line label={props.label}>{<Select {...props} />}</Line>;
}

export function Settings(): JSX.Element {
  return (
    <>
      <TopBar title={t("Settings")} note={`tenon ${info.value?.version ?? ""}`} />
      <div class="scroller">
        <div class="column page">
          <h2>{t("This browser")}</h2>
          <div class="group">
            <Choice
              label={t("Theme")}
              value={theme.value}
              onChange={(value) => (theme.value = value)}
              options={[
                ["system", t("System")],
                ["light", t("Light")],
                ["dark", t("Dark")],
              ]}
            />
            <Choice
              label={t("Language")}
              value={language.value}
              onChange={(value) => (language.value = value)}
              options={[
                ["en", "English"],
                ["zh", "中文"],
              ]}
            />
            <Choice
              label={t("Enter, while the agent works")}
              value={whileBusy.value}
              onChange={(value) => (whileBusy.value = value)}
              options={[
                ["queue", t("Queues")],
                ["steer", t("Steers")],
              ]}
            />
          </div>
          {info.value?.local ? (
            <Defaults />
          ) : (
            <p class="muted">{t("Models, keys and plugins can be changed only on the server's machine.")}</p>
          )}
          <h2 class="wide-only">{t("Keyboard")}</h2>
          <div class="group wide-only">
            {SHORTCUTS.map(([action, keys]) => (
              <Line label={t(action)}>
                {keys.split(" ").map((key) => (
                  <kbd>{key}</kbd>
                ))}
              </Line>
            ))}
          </div>
        </div>
      </div>
    </>
  );
}

function Defaults(): JSX.Element {
  // Whatever a dialog did may have changed them.
  const { value, problem } = useGet<{ providers: Provider[] }>("/providers", dialog.value);
  const save = (path: string[], value: string) => attempt(setSetting(path, value).then(refreshSettings));
  const usual = models.value?.default?.id;
  const ids = new Set([usual ?? "", ...(models.value?.models.map(({ id }) => id) ?? [])]);
  const inUse = value?.providers.filter(({ key, inSettings }) => key !== null || inSettings) ?? [];
  return (
    <>
      <h2>{t("New sessions")}</h2>
      <div class="group">
        {usual && (
          <Choice
            label={t("Model")}
            value={usual}
            onChange={(id) => save(["model"], id)}
            options={[...ids].map((id) => [id, id])}
          />
        )}
        <Choice
          label={t("Permission")}
          value={info.value?.permission ?? ""}
          onChange={(id) => choosePermission(id, () => save(["permission", "defaultPreset"], id))}
          options={PERMISSIONS.map(([id, , label]) => [id, t(label)])}
        />
      </div>
      <h2>{t("Providers")}</h2>
      <Problem text={problem} />
      <div class="group">
        {inUse.map((provider) => (
          <ProviderLine key={provider.id} provider={provider} />
        ))}
        <button class="setting link" onClick={() => connectModel()}>
          <Plus /> {t("Connect a model")}
        </button>
      </div>
    </>
  );
}

function ProviderLine({
  provider: { id, name, baseURL, key, keyName, inSettings, problem },
}: {
  provider: Provider;
}): JSX.Element {
  const remove = async () => {
    if (key === "stored" && keyName) await call("DELETE", path`/credentials/${keyName}`);
    if (inSettings) await setSetting(["providers", id], null);
    if (key !== "environment" && models.value?.default?.provider === id) await setSetting(["model"], null);
    await refreshSettings();
  };
  const confirm = (
    <FormDialog title={t("Remove {name}?", { name })} action={t("Remove")} danger onSubmit={remove}>
      <p>{t("Its stored key and its settings are deleted.")}</p>
    </FormDialog>
  );
  return (
    <Line label={name} note={problem?.message ?? baseURL}>
      {key && (
        <span class="badge good wide-only">{t(key === "stored" ? "Key stored" : "Key from the environment")}</span>
      )}
      <button class="button" onClick={() => connectModel(id)}>
        {t("Change")}
      </button>
      {(key === "stored" || inSettings) && (
        <IconButton icon={Trash2} label={t("Remove")} onClick={() => show(confirm)} />
      )}
    </Line>
  );
}
