// The choices under the composer, and its meter.

import {
  ChevronDown,
  Eye,
  Folder,
  FolderPen,
  FolderPlus,
  Layers,
  Map,
  ShieldOff,
  Wifi,
  type LucideIcon,
} from "lucide-preact";
import type { JSX } from "preact";
import type { Options, Usage } from "../api/types";
import { preset } from "../state/preferences";
import { info, models, sessions } from "../state/server";
import { asText, count, folderName } from "../text/format";
import { t, type Phrase } from "../text/translate";
import { Menu, MenuItem } from "../ui/controls";
import { FormDialog, show } from "../ui/dialog";

interface Props {
  options: Options;
  change: (options: Options) => void;
}

export const PERMISSIONS: [id: string, icon: LucideIcon, label: Phrase, note: Phrase][] = [
  ["read-only", Eye, "Read only", "Reads files, and asks before any change"],
  ["workspace-write", FolderPen, "Workspace", "Changes files in the workspace, and asks for more"],
  ["danger-full-access", ShieldOff, "Full access", "No sandbox, and no questions"],
];

const face = (text: string, Icon?: LucideIcon) => [
  Icon && <Icon />,
  <span>{text}</span>,
  <ChevronDown class="faint" />,
];

/** Full access is chosen only after a second look. */
export function choosePermission(id: string, choose: () => unknown): void {
  if (id !== "danger-full-access") return void choose();
  show(
    <FormDialog title={t("Give the agent full access?")} action={t("Give full access")} danger onSubmit={choose}>
      <p>{t("It can then run any command, change any of your files and use the network, without asking.")}</p>
    </FormDialog>,
  );
}

export function PermissionPicker({ options, change }: Props): JSX.Element {
  const current = options.permission ?? info.value?.permission;
  const [, Icon, label] = PERMISSIONS.find(([id]) => id === current) ?? PERMISSIONS[1]!;
  const hasNetwork = options.allowNetwork ?? false;
  return (
    <Menu
      label={t("Permission")}
      class={options.plan ? "chip active" : current === "danger-full-access" ? "chip bad" : "chip"}
      face={[hasNetwork && <Wifi />, options.plan ? face(t("Plan"), Map) : face(t(label), Icon)]}
    >
      {PERMISSIONS.map(([id, icon, label, note]) => (
        <MenuItem
          icon={icon}
          label={t(label)}
          note={t(note)}
          checked={id === current}
          onClick={() => choosePermission(id, () => change({ permission: id }))}
        />
      ))}
      <hr />
      <MenuItem
        icon={Map}
        label={t("Plan first")}
        note={t("Changes nothing until you approve a plan")}
        checked={options.plan ?? false}
        onClick={() => change({ plan: options.plan ? null : true })}
      />
      <MenuItem
        icon={Wifi}
        label={t("Let commands use the network")}
        checked={hasNetwork}
        onClick={() => change({ allowNetwork: !hasNetwork })}
      />
    </Menu>
  );
}

export function ModelPicker({ options, change }: Props): JSX.Element | null {
  const { default: usual, models: listed = [] } = models.value ?? {};
  const all = usual && !listed.some(({ id }) => id === usual.id) ? [usual, ...listed] : listed;
  const currentId = options.model ?? usual?.id;
  const current = all.find(({ id }) => id === currentId);
  if (currentId === undefined) return null;
  const efforts = current?.reasoningEfforts.length ? [null, ...current.reasoningEfforts] : [];
  const effort = options.reasoningEffort ?? null;
  return (
    <Menu label={t("Model")} face={face([current?.name ?? currentId, effort].filter(Boolean).join(" · "))}>
      {all.map(({ id, name, provider, contextWindow }) => (
        <MenuItem
          label={name}
          note={provider + (contextWindow ? ` · ${count(contextWindow)}` : "")}
          checked={id === currentId}
          onClick={() => change({ model: id, reasoningEffort: null })}
        />
      ))}
      {efforts.length > 0 && <h3>{t("Reasoning effort")}</h3>}
      {efforts.map((level) => (
        <MenuItem
          label={level ?? t("Default")}
          checked={level === effort}
          onClick={() => change({ reasoningEffort: level })}
        />
      ))}
    </Menu>
  );
}

/** The preset that this browser chose last, if it still exists. */
export const chosenPreset = (): string | undefined =>
  info.value?.presets.find(({ name }) => name === preset.value)?.name;

export function PresetPicker(): JSX.Element {
  const current = chosenPreset() ?? "standard";
  return (
    <Menu label={t("Preset")} face={face(current, Layers)}>
      {info.value?.presets.map(({ name, description, error }) => (
        <MenuItem
          label={name}
          note={error ?? description}
          checked={name === current}
          onClick={() => (preset.value = name)}
        />
      ))}
    </Menu>
  );
}

export function WorkspacePicker({ cwd, choose }: { cwd: string; choose: (cwd: string) => Promise<void> }): JSX.Element {
  const recent = new Set([
    cwd,
    info.value?.cwd ?? cwd,
    ...(sessions.value?.sessions.map((session) => session.cwd) ?? []),
  ]);
  const ask = (initial: string) => (
    <FormDialog
      title={t("Work in another folder")}
      action={t("Choose")}
      onSubmit={(fields) => choose(asText(fields.get("cwd")).trim())}
    >
      <input name="cwd" class="mono" aria-label={t("Folder")} defaultValue={initial} required autofocus />
    </FormDialog>
  );
  return (
    <Menu label={t("Folder")} face={face(folderName(cwd), Folder)}>
      {[...recent].slice(0, 8).map((folder) => (
        <MenuItem
          icon={Folder}
          label={folderName(folder)}
          note={folder}
          checked={folder === cwd}
          onClick={() => void choose(folder).catch(() => show(ask(folder)))}
        />
      ))}
      <hr />
      <MenuItem icon={FolderPlus} label={t("Work in another folder")} onClick={() => show(ask(cwd))} />
    </Menu>
  );
}

export function Meter({ usage }: { usage: Usage }): JSX.Element {
  const { contextTokens, contextWindow, cacheReadTokens, outputTokens, cost } = usage;
  const input = usage.inputTokens + cacheReadTokens + usage.cacheWriteTokens;
  const full = Math.min(100, Math.round((100 * contextTokens) / (contextWindow ?? Infinity)));
  const price = cost === null ? undefined : `$${cost.toFixed(cost < 0.1 ? 4 : 2)}`;
  const ring = (
    <svg class={full > 80 ? "ring warning" : "ring"} viewBox="0 0 16 16">
      <circle cx="8" cy="8" r="6" />
      <circle cx="8" cy="8" r="6" pathLength={100} stroke-dasharray={`${full} 100`} />
    </svg>
  );
  const figures: [Phrase, string | undefined][] = [
    ["Context", count(contextTokens) + (contextWindow ? ` / ${count(contextWindow)} (${full}%)` : "")],
    ["Tokens in", count(input)],
    ["From the cache", `${Math.round((100 * cacheReadTokens) / Math.max(1, input))}%`],
    ["Tokens out", count(outputTokens)],
    ["Cost", price],
  ];
  return (
    <Menu
      label={t("Usage")}
      class="chip meter"
      face={[ring, <span class="wide-only">{[`${full}%`, price].filter(Boolean).join(" · ")}</span>]}
    >
      <dl>{figures.map(([name, figure]) => figure && [<dt>{t(name)}</dt>, <dd>{figure}</dd>])}</dl>
    </Menu>
  );
}
