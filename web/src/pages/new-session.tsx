// The first page. The session is made only when its first message is sent.

import { signal, useSignal } from "@preact/signals";
import { KeyRound } from "lucide-preact";
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { call, get, path } from "../api/client";
import type { Options, Session } from "../api/types";
import { Composer } from "../chat/composer";
import { Outbox } from "../chat/outbox";
import { ModelPicker, PermissionPicker, PresetPicker, WorkspacePicker, chosenPreset } from "../chat/pickers";
import { attempt } from "../state/notices";
import { go } from "../state/route";
import { info, models } from "../state/server";
import { t } from "../text/translate";
import { Problem } from "../ui/dialog";
import { TopBar } from "../ui/top-bar";
import { connectModel } from "./connect-model";

const folder = signal<string | undefined>(undefined);

export function NewSession(): JSX.Element {
  const [options, sending] = [useSignal<Options>({}), useRef(false)];
  const cwd = folder.value ?? info.value?.cwd ?? "";
  const problem = models.value?.problem;
  const pickers = {
    options: options.value,
    change: (change: Options) => (options.value = { ...options.value, ...change }),
  };

  const send = async () => {
    if (problem && !options.value.model && info.value?.local) return connectModel();
    if (sending.current) return;
    sending.current = true;
    let id = "";
    const create = async () =>
      ({ id } = await call<Session>("POST", "/sessions", {
        cwd: folder.value,
        preset: chosenPreset(),
        options: options.value,
      })).id;
    await Outbox.of("")
      .send(create, false)
      .finally(() => (sending.current = false));
    // What was typed meanwhile goes along.
    [Outbox.of(id).text.value, Outbox.of("").text.value] = [Outbox.of("").text.value, ""];
    go({ page: "chat", id });
  };
  const choose = async (wanted: string) => {
    // It fails if there is no such folder.
    await get(path`/files?q=.tenon&cwd=${wanted}`);
    folder.value = wanted;
  };

  return (
    <>
      <TopBar title="" />
      <div class="welcome column">
        <img src="/favicon.svg" alt="" />
        <h2>{t("What shall we work on?")}</h2>
        <div class="row">{cwd && [<WorkspacePicker cwd={cwd} choose={choose} />, <PresetPicker />]}</div>
        <Composer cwd={cwd} send={() => attempt(send())}>
          <PermissionPicker {...pickers} />
          <span class="grow" />
          <ModelPicker {...pickers} />
        </Composer>
        {problem?.code === "MISSING_CREDENTIAL" && info.value?.local ? (
          <button class="button" onClick={() => connectModel()}>
            <KeyRound /> {t("Connect a model")}
          </button>
        ) : (
          <Problem text={problem?.message} />
        )}
      </div>
    </>
  );
}
