// Where the time went. The pauses between turns are left out, since they would dwarf the rest.

import { useSignal } from "@preact/signals";
import { ZoomIn, ZoomOut } from "lucide-preact";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { LogEvent } from "../api/types";
import { duration } from "../text/format";
import { t, type Phrase } from "../text/translate";
import { IconButton } from "../ui/controls";

const LANES = ["Turns", "Model", "Tools"] as const satisfies Phrase[];
const MAX_ZOOM = 256;

interface Span {
  lane: (typeof LANES)[number];
  label: string;
  event: LogEvent;
  start: number;
  end?: number;
}

function measure(events: LogEvent[]): { spans: Span[]; total: number } {
  const [spans, open] = [[] as Span[], new Map<string, Span>()];
  let [clock, last] = [0, events[0]?.time ?? 0];
  for (const event of events) {
    if (event.type !== "turn/start" && (open.size > 0 || spans.length === 0)) clock += Math.max(0, event.time - last);
    last = event.time;
    const end = (name: string) => {
      const span = open.get(name);
      if (span && open.delete(name)) span.end = clock;
    };
    const begin = (name: string, lane: Span["lane"], label: string) => {
      end(name);
      spans.push({ lane, label, event, start: clock });
      open.set(name, spans.at(-1)!);
    };
    if (event.type === "turn/start") begin("turn", "Turns", String(event.data.turn));
    else if (event.type === "turn/end") [...open.keys()].forEach(end);
    else if (event.type === "request/sent" && !event.data.purpose) begin("request", "Model", "");
    else if (event.type === "assistant/message" || event.type === "step/end") end("request");
    else if (event.type === "tool/call") begin(`call ${event.data.callId}`, "Tools", event.data.name);
    else if (event.type === "tool/result")
      event.data.message.content.forEach((block) => "toolCallId" in block && end(`call ${block.toolCallId}`));
  }
  return { spans, total: Math.max(1, clock) };
}

export function Timeline({
  events,
  selected,
  select,
}: {
  events: LogEvent[];
  selected?: LogEvent;
  select: (event: LogEvent) => void;
}): JSX.Element {
  const zoom = useSignal(1);
  const { spans, total } = useMemo(() => measure(events), [events]);
  const percent = (ms: number) => `${(100 * ms) / total}%`;
  const bar = ({ label, event, start, end = total }: Span) => (
    <button
      key={event.seq}
      tabIndex={-1}
      aria-pressed={event === selected}
      title={`${label} ${duration(end - start)}`.trim()}
      style={{ left: percent(start), width: percent(end - start) }}
      onClick={() => select(event)}
    >
      {label}
    </button>
  );
  return (
    <section class="timeline">
      <header class="row">
        <small class="grow">{t("{time} of work", { time: duration(total) })}</small>
        <IconButton
          icon={ZoomOut}
          label={t("Zoom out")}
          disabled={zoom.value === 1}
          onClick={() => (zoom.value /= 2)}
        />
        <IconButton
          icon={ZoomIn}
          label={t("Zoom in")}
          disabled={zoom.value === MAX_ZOOM}
          onClick={() => (zoom.value *= 2)}
        />
      </header>
      <div class="names">
        {LANES.map((lane) => (
          <small>{t(lane)}</small>
        ))}
      </div>
      <div class="lanes">
        {LANES.map((lane) => (
          <div data-lane={lane} style={{ width: `${100 * zoom.value}%` }}>
            {spans.filter((span) => span.lane === lane).map(bar)}
          </div>
        ))}
      </div>
    </section>
  );
}
