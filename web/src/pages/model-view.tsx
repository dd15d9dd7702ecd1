// A request as the model was sent it.

import type { JSX } from "preact";
import type { Block, SentRequest } from "../api/types";
import { asText, pretty } from "../text/format";
import { t } from "../text/translate";
import { Code } from "../ui/code";
import { Fold, Spinner } from "../ui/controls";
import { Problem } from "../ui/dialog";
import { useGet } from "../ui/load";

function spell(block: Block): string {
  if ("text" in block) return block.type === "text" ? block.text : `[${block.type}] ${block.text}`;
  if (block.type === "tool-call") return `${block.name}(${block.arguments})`;
  return block.type === "tool-result" ? block.content.map(spell).join("\n") : `[${block.type}]`;
}

export function ModelView({ at }: { at: string }): JSX.Element {
  const { value: request, problem } = useGet<SentRequest>(at);
  if (!request) return <div class="centered">{problem ? <Problem text={problem} /> : <Spinner />}</div>;
  const { config, system = "", tools = [] } = request.header;
  const part = (name: string, gist: string, text: () => string, language?: string, open?: boolean) => (
    <Fold class="tool" open={open} summary={[<b>{name}</b>, <span class="subject">{gist.slice(0, 200)}</span>]}>
      {() => <Code text={text()} language={language} />}
    </Fold>
  );
  return (
    <div class="model-view">
      {part(t("Model"), `${asText(config.provider)}/${asText(config.model)}`, () => pretty(config), "json")}
      {part(t("System prompt"), system, () => system)}
      {tools.length > 0 && part(t("Tools"), tools.map(({ name }) => name).join(", "), () => pretty(tools), "json")}
      {request.messages.map(({ content, source }, position, { length }) => {
        const text = content.map(spell).join("\n\n");
        return part(source.plugin ?? source.kind, text, () => text, undefined, position === length - 1);
      })}
    </div>
  );
}
