// The box that messages are written in.

import { useSignal } from "@preact/signals";
import { ArrowUp, ImagePlus, Square, X } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { whileBusy } from "../state/preferences";
import { t } from "../text/translate";
import { IconButton } from "../ui/controls";
import { IMAGE_TYPES, Outbox } from "./outbox";
import { useSuggestions, type Suggestion } from "./suggestions";

interface Props {
  session?: string;
  cwd: string;
  send: (steer: boolean) => void;
  /** Given while the agent works. */
  stop?: () => void;
  /** The pickers. */
  children: ComponentChildren;
}

const hasKeyboard = matchMedia("(hover: hover)");

export function Composer({ session, cwd, send, stop, children }: Props): JSX.Element {
  const outbox = Outbox.of(session ?? "");
  const [input, chooser] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLInputElement>(null)];
  /** Zero while no suggestions are wanted. */
  const caret = useSignal(0);
  const highlighted = useSignal(0);
  const [text, images] = [outbox.text.value, outbox.images.value];
  const suggestions = useSuggestions(text.slice(0, caret.value), cwd, session);
  const current = suggestions[Math.min(highlighted.value, suggestions.length - 1)];
  const isEmpty = !text.trim() && images.length === 0;

  useEffect(() => {
    if (hasKeyboard.matches && !document.querySelector("dialog")) input.current?.focus();
  }, [session]);
  useLayoutEffect(() => {
    const { style } = input.current!;
    style.height = "0";
    style.height = `${input.current!.scrollHeight}px`;
  }, [text]);
  useEffect(
    () => document.querySelector(".suggestions [aria-selected=true]")?.scrollIntoView({ block: "nearest" }),
    [current?.text],
  );

  const complete = ({ text: word }: Suggestion) => {
    const start = text.slice(0, caret.value).search(/\S*$/);
    input.current!.setRangeText(`${word} `, start, caret.value, "end");
    [outbox.text.value, caret.value] = [input.current!.value, 0];
  };
  const submit = (other = false) => {
    caret.value = 0;
    if (!isEmpty) send(stop !== undefined && (whileBusy.value === "steer") !== other);
  };
  const actionOf = ({ key, shiftKey, ctrlKey, metaKey, altKey }: KeyboardEvent) => {
    const step = altKey ? undefined : { ArrowDown: 1, ArrowUp: suggestions.length - 1 }[key];
    if (current && step !== undefined)
      return () => (highlighted.value = (suggestions.indexOf(current) + step) % suggestions.length);
    if (current && (key === "Tab" || (key === "Enter" && current.text !== text))) return () => complete(current);
    if (key === "Escape") return current ? () => (caret.value = 0) : stop;
    if (key === "Enter" && !shiftKey && (hasKeyboard.matches || ctrlKey || metaKey))
      return () => submit(ctrlKey || metaKey);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    // Enter belongs to an input method while one is composing. Safari tells that only by the key code.
    const action = event.isComposing || event.keyCode === 229 ? undefined : actionOf(event);
    if (action) event.preventDefault();
    action?.();
  };
  const onPaste = (event: ClipboardEvent) => {
    // A copy from a spreadsheet has a picture of itself beside its text.
    if (!event.clipboardData?.files.length || event.clipboardData.getData("text/plain")) return;
    event.preventDefault();
    outbox.attach(event.clipboardData.files);
  };

  const busyHint =
    whileBusy.value === "queue" ? t("Enter queues, Ctrl+Enter steers") : t("Enter steers, Ctrl+Enter queues");
  return (
    <div class="composer">
      {current && (
        <ul id="suggestions" class="suggestions" role="listbox">
          {suggestions.map((suggestion, position) => (
            <li
              id={`suggestion${position}`}
              role="option"
              aria-selected={suggestion === current}
              onMouseDown={(event) => (event.preventDefault(), complete(suggestion))}
            >
              <code>{suggestion.text}</code> <span>{suggestion.note}</span>
            </li>
          ))}
        </ul>
      )}
      {images.length > 0 && (
        <div class="images">
          {images.map(({ url, file }) => (
            <div key={url} class="thumbnail">
              <img src={url} alt={file.name} />
              <IconButton icon={X} label={t("Remove")} onClick={() => outbox.detach(url)} />
            </div>
          ))}
        </div>
      )}
      <textarea
        ref={input}
        value={text}
        rows={1}
        aria-label={t("Message")}
        aria-controls="suggestions"
        aria-activedescendant={current && `suggestion${suggestions.indexOf(current)}`}
        placeholder={stop && hasKeyboard.matches ? busyHint : t("Ask anything, / for commands, @ for files")}
        onInput={({ currentTarget }) =>
          ([outbox.text.value, caret.value, highlighted.value] = [currentTarget.value, currentTarget.selectionStart, 0])
        }
        onBlur={() => (caret.value = 0)}
        onKeyDown={onKeyDown}
        onPaste={onPaste}
      />
      <div class="toolbar">
        <IconButton icon={ImagePlus} label={t("Add images")} onClick={() => chooser.current?.click()} />
        <input
          ref={chooser}
          type="file"
          hidden
          multiple
          accept={IMAGE_TYPES.join()}
          onChange={({ currentTarget }) => (outbox.attach(currentTarget.files ?? []), (currentTarget.value = ""))}
        />
        {children}
        {stop && <IconButton class="send stop" icon={Square} label={t("Stop")} onClick={stop} />}
        {!(stop && isEmpty) && (
          <IconButton class="send" icon={ArrowUp} label={t("Send")} disabled={isEmpty} onClick={() => submit()} />
        )}
      </div>
    </div>
  );
}
