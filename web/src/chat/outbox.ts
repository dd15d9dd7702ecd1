// A message that is being written, and sending it.

import { effect, signal } from "@preact/signals";
import { ApiError, call, path } from "../api/client";
import { notify } from "../state/notices";
import { t } from "../text/translate";
import { download } from "./session-actions";

const MAX_IMAGES = 20;
const MAX_IMAGE_BYTES = 5 << 20;
export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export class Outbox {
  private static readonly all = new Map<string, Outbox>();
  readonly text = signal("");
  readonly images = signal<{ file: File; url: string }[]>([]);

  /** A new session's id is empty. The text outlasts a reload. */
  static of(id: string): Outbox {
    if (!this.all.has(id)) this.all.set(id, new Outbox(`tenon.draft.${id}`));
    return this.all.get(id)!;
  }

  private constructor(key: string) {
    this.text.value = localStorage.getItem(key) ?? "";
    effect(() => {
      const text = this.text.value;
      try {
        if (text) localStorage.setItem(key, text);
        else localStorage.removeItem(key);
      } catch {
        // Storage is full, and the text is still on the page.
      }
    });
  }

  attach(files: Iterable<File>): void {
    for (const file of files) {
      if (IMAGE_TYPES.includes(file.type) && file.size <= MAX_IMAGE_BYTES && this.images.value.length < MAX_IMAGES) {
        this.images.value = [...this.images.value, { file, url: URL.createObjectURL(file) }];
      } else {
        notify(
          t("{name} was left out: a message takes 20 PNG, JPEG, GIF or WebP images of 5 MiB each", { name: file.name }),
          true,
        );
      }
    }
  }

  detach(url: string): void {
    this.images.value = this.images.value.filter((image) => image.url !== url);
    URL.revokeObjectURL(url);
  }

  /** Puts text back before what has been typed since. */
  restore(text: string): void {
    this.text.value = [text, this.text.value].filter(Boolean).join("\n\n");
  }

  /** Empties at once, so that the user can type on, and is filled again if sending fails. */
  async send(session: () => Promise<string>, steer: boolean): Promise<void> {
    const [text, images] = [this.text.value.trim(), this.images.value];
    [this.text.value, this.images.value] = ["", []];
    try {
      await deliver(
        await session(),
        text,
        images.map(({ file }) => file),
        steer,
      );
      images.forEach(({ url }) => URL.revokeObjectURL(url));
    } catch (error) {
      this.restore(text);
      this.images.value = [...images, ...this.images.value];
      throw error;
    }
  }
}

async function deliver(id: string, text: string, files: File[], steer: boolean): Promise<void> {
  const at = path`/sessions/${id}`;
  if (text === "/export") return download(id);
  if (text.startsWith("/") && files.length === 0) {
    try {
      return void (await call("POST", `${at}/commands`, { line: text }));
    } catch (error) {
      // A path or a skill's name, then.
      if (!(error instanceof ApiError && error.code === "NO_COMMAND")) throw error;
    }
  }
  const images: string[] = [];
  for (const file of files) images.push((await call<{ id: string }>("POST", `${at}/attachments`, file)).id);
  await call("POST", `${at}/messages`, { text, images, steer });
}
