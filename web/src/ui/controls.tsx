// Buttons, menus, fields and folds.

import { useSignal } from "@preact/signals";
import { Check, ChevronRight, type LucideIcon } from "lucide-preact";
import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

interface IconButtonProps {
  icon: LucideIcon;
  label: string;
  onClick: () => void;
  class?: string;
  disabled?: boolean;
}

export function IconButton({ icon: Icon, label, class: extra = "", ...rest }: IconButtonProps): JSX.Element {
  return (
    <button type="button" class={`icon-button ${extra}`} aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}

export const Spinner = (): JSX.Element => <span class="spinner" aria-hidden />;

interface MenuProps {
  label: string;
  class?: string;
  face: ComponentChildren;
  children: ComponentChildren;
}

/** A button that opens a list beside itself. The browser closes it on Escape and on a click elsewhere. */
export function Menu({ label, class: kind = "chip", face, children }: MenuProps): JSX.Element {
  const [id, open] = [useId(), useSignal(false)];
  const [button, list] = [useRef<HTMLButtonElement>(null), useRef<HTMLDivElement>(null)];
  const entries = () => [...list.current!.querySelectorAll<HTMLElement>("button, a")];
  useLayoutEffect(() => {
    if (!open.value) return;
    const [anchor, { offsetWidth: width, offsetHeight: height, style }] = [
      button.current!.getBoundingClientRect(),
      list.current!,
    ];
    const left = anchor.left < innerWidth / 2 ? Math.min(anchor.left, innerWidth - width - 8) : anchor.right - width;
    const top = anchor.bottom + height < innerHeight - 12 ? anchor.bottom + 6 : anchor.top - height - 6;
    Object.assign(style, { left: `${Math.max(8, left)}px`, top: `${Math.max(8, top)}px` });
    (entries().find((entry) => entry.ariaChecked === "true") ?? entries()[0])?.focus();
  }, [open.value]);
  const move = (event: KeyboardEvent) => {
    const [all, step] = [entries(), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!step) return;
    event.preventDefault();
    all.at((all.indexOf(event.target as HTMLElement) + step) % all.length)?.focus();
  };
  return (
    <>
      <button
        ref={button}
        type="button"
        class={kind}
        popoverTarget={id}
        aria-haspopup="menu"
        aria-label={label}
        title={label}
      >
        {face}
      </button>
      <div
        ref={list}
        id={id}
        popover="auto"
        role="menu"
        class="menu"
        onToggle={(event) => (open.value = event.newState === "open")}
        onClick={(event) => (event.target as Element).closest("button, a") && list.current?.hidePopover()}
        onKeyDown={move}
      >
        {open.value && children}
      </div>
    </>
  );
}

interface MenuItemProps {
  label: string;
  note?: string;
  icon?: LucideIcon;
  checked?: boolean;
  danger?: boolean;
  onClick: () => void;
}

export function MenuItem({ label, note, icon: Icon, checked, danger, onClick }: MenuItemProps): JSX.Element {
  const role = checked === undefined ? "menuitem" : "menuitemradio";
  return (
    <button type="button" role={role} aria-checked={checked} class={danger ? "danger" : ""} onClick={onClick}>
      {Icon && <Icon />}
      <span class="grow">
        {label}
        {note && <small>{note}</small>}
      </span>
      {checked && <Check class="accent" />}
    </button>
  );
}

export function Field({
  label,
  note,
  children,
}: {
  label: string;
  note?: string;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <label class="field">
      <span>{label}</span>
      {children}
      {note && <small>{note}</small>}
    </label>
  );
}

interface SelectProps<T> {
  value: T;
  options: [value: T, label: string][];
  onChange: (value: T) => void;
  label?: string;
}

export function Select<T extends string>({ value, options, onChange, label }: SelectProps<T>): JSX.Element {
  return (
    <select value={value} aria-label={label} onChange={(event) => onChange(event.currentTarget.value as T)}>
      {options.map(([option, text]) => (
        <option value={option}>{text}</option>
      ))}
    </select>
  );
}

interface FoldProps {
  class?: string;
  summary: ComponentChildren;
  /** Until the user chooses. */
  open?: boolean;
  /** Called only while it is open. */
  children: () => ComponentChildren;
}

export function Fold({ class: kind = "", summary, open = false, children }: FoldProps): JSX.Element {
  const chosen = useSignal<boolean | undefined>(undefined);
  const isOpen = chosen.value ?? open;
  return (
    <div class={`fold ${kind}`}>
      <button type="button" class="summary" aria-expanded={isOpen} onClick={() => (chosen.value = !isOpen)}>
        {summary}
        <ChevronRight class="chevron" />
      </button>
      {isOpen && <div class="body">{children()}</div>}
    </div>
  );
}
