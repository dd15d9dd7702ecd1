// What can complete the `/command` or `@file` that is being typed.

import { path } from "../api/client";
import { t } from "../text/translate";
import { useGet } from "../ui/load";

export interface Suggestion {
  /** Takes the place of the word before the caret. */
  text: string;
  note?: string;
}

interface Command {
  name: string;
  description: string | null;
  hint: string | null;
}

/** `typed` is the text before the caret. */
export function useSuggestions(typed: string, cwd: string, session?: string): Suggestion[] {
  const [command, file] = [/^\/([\w:-]*)$/.exec(typed)?.[1], /(?:^|\s)@(\S*)$/.exec(typed.slice(-300))?.[1]];
  const listing = session === undefined ? "/commands" : path`/commands?session=${session}`;
  const commands = useGet<{ commands: Command[] }>(command === undefined ? undefined : listing).value?.commands;
  const finding = file === undefined ? undefined : path`/files?q=${file}&cwd=${cwd}`;
  const files = useGet<{ files: string[] }>(finding, undefined, 60).value?.files ?? [];
  if (file !== undefined) return files.map((name) => ({ text: /\s/.test(name) ? `@"${name}"` : `@${name}` }));
  if (command === undefined || !commands) return [];
  const own =
    session === undefined ? [] : [{ name: "export", description: t("Download the session's log"), hint: null }];
  return [...commands, ...own.filter(({ name }) => !commands.some((other) => other.name === name))]
    .filter(({ name }) => name.includes(command.toLowerCase()))
    .sort((a, b) => a.name.indexOf(command) - b.name.indexOf(command))
    .map(({ name, description, hint }) => ({ text: `/${name}`, note: description ?? hint ?? undefined }));
}
