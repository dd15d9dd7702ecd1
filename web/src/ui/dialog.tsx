// One modal dialog at a time.

import { signal, useSignal } from "@preact/signals";
import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { describe } from "../state/notices";
import { t } from "../text/translate";
import { Spinner } from "./controls";

export const dialog = signal<JSX.Element | undefined>(undefined);

export function show(content: JSX.Element): void {
  dialog.value = content;
}

export function close(): void {
  dialog.value = undefined;
}

export function Modal({
  label,
  class: kind = "",
  children,
}: {
  label: string;
  class?: string;
  children: ComponentChildren;
}): JSX.Element {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    element.current?.showModal();
    return () => void setTimeout(() => document.activeElement === document.body && opener?.focus());
  }, []);
  const closeOutside = (event: MouseEvent) => event.target === element.current && close();
  return (
    <dialog ref={element} class={kind} aria-label={label} onClose={close} onMouseDown={closeOutside}>
      {children}
    </dialog>
  );
}

interface FormDialogProps {
  title: string;
  action: string;
  danger?: boolean;
  disabled?: boolean;
  class?: string;
  /** The dialog closes when this succeeds, unless it gives false, and shows its failure. */
  onSubmit: (fields: FormData) => unknown;
  children?: ComponentChildren;
}

export function FormDialog({
  title,
  action,
  danger,
  disabled,
  onSubmit,
  children,
  class: kind,
}: FormDialogProps): JSX.Element {
  const [busy, problem] = [useSignal(false), useSignal("")];
  const submit = async (fields: FormData) => {
    [busy.value, problem.value] = [true, ""];
    try {
      if ((await onSubmit(fields)) !== false) close();
    } catch (error) {
      problem.value = describe(error);
    }
    busy.value = false;
  };
  return (
    <Modal label={title} class={kind}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(new FormData(event.currentTarget));
        }}
      >
        <h2>{title}</h2>
        <div class="content">
          {children}
          <Problem text={problem.value} />
        </div>
        <footer>
          <button type="button" class="button" onClick={close}>
            {t("Cancel")}
          </button>
          <button class={danger ? "button primary danger" : "button primary"} disabled={busy.value || disabled}>
            {busy.value && <Spinner />}
            {action}
          </button>
        </footer>
      </form>
    </Modal>
  );
}

export function Problem({ text }: { text?: string | null }): JSX.Element | null {
  return text ? (
    <p class="problem" role="alert">
      {text}
    </p>
  ) : null;
}
