// Markdown as DOM nodes. HTML in it stays text, and an image becomes a link, so a reply can load nothing.

import purify from "dompurify";
import { Marked, type Token, type TokenizerAndRendererExtension } from "marked";

/** Longer code is shown plain, since it is highlighted again with each piece that streams in. */
const MAX_HIGHLIGHTED = 30_000;

const escape = (text: string) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

// A single dollar sign counts only if it hugs the formula and no digit follows, so that prices stay text.
const FORMULA =
  /^(?:\$\$([^$]{1,4000})\$\$|\\\[([^]{1,4000}?)\\\]|\\\((.{1,1000}?)\\\)|\$([^\s$](?:[^$\n]{0,300}[^\s$])?)\$(?![\w{(]))/;

const formula: TokenizerAndRendererExtension = {
  name: "formula",
  level: "inline",
  start: (source) => /\$|\\[[(]/.exec(source)?.index,
  tokenizer(source) {
    const [raw, dollars, brackets, ...inline] = FORMULA.exec(source) ?? [];
    const display = dollars ?? brackets;
    return raw ? { type: "formula", raw, display, text: display ?? inline.join("") } : undefined;
  },
  renderer: ({ display, text }) => `<span data-formula="${display ? "display" : ""}">${escape(text as string)}</span>`,
};

const marked = new Marked({
  breaks: true,
  extensions: [formula],
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    image: ({ href, text }) => `<a href="${escape(href)}">${escape(text || href)}</a>`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["align", "class", "href", "start", "title"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: /^(?:https?|mailto):/i,
};

export function lex(text: string): Token[] {
  try {
    return marked.lexer(text);
  } catch {
    // Nested too deeply for the stack.
    return [{ type: "code", raw: text, text }];
  }
}

export function toNodes(token: Token): DocumentFragment {
  const nodes =
    purify.sanitize(marked.parser([token]), { ...ALLOWED, RETURN_DOM_FRAGMENT: true }) ?? new DocumentFragment();
  for (const link of nodes.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.getAttribute("href") });
  }
  for (const code of nodes.querySelectorAll("pre > code")) paint(code, code.className.replace("language-", ""));
  for (const span of nodes.querySelectorAll<HTMLElement>("[data-formula]")) {
    const options = { displayMode: span.dataset.formula === "display", throwOnError: false, maxExpand: 200 };
    whenLoaded(formulas, ({ default: temml }) => temml.render(span.textContent, span, options));
  }
  return nodes;
}

/** Highlights the element's text. */
export function paint(code: Element, language: string): void {
  if (!language || code.textContent.length > MAX_HIGHLIGHTED) return;
  whenLoaded(highlighter, ({ highlight }) => {
    const html = highlight(code.textContent, language);
    if (html) code.innerHTML = html;
  });
}

interface Lazy<T> {
  load: () => Promise<T>;
  loaded?: T;
}

const highlighter = { load: () => import("./highlight") };
const formulas = { load: () => import("temml") };

/** At once if it can be, so that streaming text does not flicker. Without the module, the text stays plain. */
function whenLoaded<T>(module: Lazy<T>, use: (loaded: T) => void): void {
  const work = async () => use((module.loaded ??= await module.load()));
  work().catch(() => undefined);
}
