// Choices that belong to this browser.

import { effect, signal, type Signal } from "@preact/signals";

function stored<T extends string>(name: string, initial: T): Signal<T> {
  const value = signal((localStorage.getItem(`tenon.${name}`) as T | null) ?? initial);
  effect(() => {
    if (value.value === initial) localStorage.removeItem(`tenon.${name}`);
    else localStorage.setItem(`tenon.${name}`, value.value);
  });
  return value;
}

export const theme = stored<"system" | "light" | "dark">("theme", "system");
export const language = stored<"en" | "zh">("language", navigator.language.startsWith("zh") ? "zh" : "en");
/** What Enter does while the agent works. Ctrl+Enter does the other. */
export const whileBusy = stored<"queue" | "steer">("whileBusy", "queue");
export const preset = stored<string>("preset", "");

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const isSystemDark = signal(systemDark.matches);
systemDark.onchange = () => (isSystemDark.value = systemDark.matches);

export const shownTheme = (): "light" | "dark" =>
  theme.value === "system" ? (isSystemDark.value ? "dark" : "light") : theme.value;

effect(() => {
  document.documentElement.dataset.theme = shownTheme();
  document.documentElement.lang = language.value === "zh" ? "zh-CN" : "en";
});
