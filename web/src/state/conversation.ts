// One open session: the end of its log, paged backwards on demand, and what streams in after it.

import { batch, computed, signal } from "@preact/signals";
import { get, path } from "../api/client";
import type { Block, EventData, LogEvent, LogPage, Session, State } from "../api/types";
import { route } from "./route";
import { Draft, Transcript, type Item } from "./transcript";

const PAGE = 400;
const LARGEST_PAGE = 5000;
const FRAME_MS = 17;
const LONGEST_REST_MS = 1000;
const SHOWN = "*,!assistant/chunk,!request/*,!agent/*,!files/*";

/** The last events of these types stand above the composer. */
type Standing = Partial<Pick<EventData, "goal/change" | "todo/write">>;

export class Conversation {
  readonly session = signal<Session | undefined>(undefined);
  readonly state = signal<State | undefined>(undefined);
  readonly items = signal<Item[]>([]);
  readonly streaming = signal<Block[]>([]);
  readonly standing = signal<Standing>({});
  readonly hasEarlier = signal(false);
  readonly missing = signal<string | undefined>(undefined);
  /** The seq of the last event that is not a chunk. */
  readonly progress = signal(0);
  readonly running = computed(() => this.state.value?.running ?? false);
  /** Where the stream resumes. It is unset until the log has been read, and again once that is out of date. */
  cursor?: { next: number; instance: string };

  private events: LogEvent[] = [];
  private cut = new Map<number, Block[]>();
  private draft = new Draft();
  private transcript = new Transcript(this.cut);
  private paging?: Promise<void>;
  private isDraftShown = true;
  private isDrawing = false;

  constructor(readonly id: string) {}

  /** A path under this session's. */
  at(rest = ""): string {
    return path`/sessions/${this.id}` + rest;
  }

  /** A file's path, without the workspace's. */
  relative(file: string): string {
    const root = `${this.session.value?.cwd}/`;
    return file.startsWith(root) ? file.slice(root.length) : file;
  }

  async load(signal: AbortSignal): Promise<void> {
    const session = await get<Session>(this.at(), signal);
    const cut = new Map<number, Block[]>();
    const [page, goal] = await Promise.all([
      this.page(session.streamFrom, PAGE, cut, signal),
      this.read(`before=${session.streamFrom}&types=goal/change&limit=1`, signal),
    ]);
    signal.throwIfAborted();
    [this.events, this.cut, this.draft] = [page.events, cut, new Draft()];
    this.cursor = { next: session.streamFrom, instance: session.state.instance };
    batch(() => {
      this.standing.value = {};
      [...goal.events, ...page.events].forEach((event) => this.note(event));
      this.session.value = session;
      this.state.value = session.state;
      this.streaming.value = [];
      this.missing.value = undefined;
      this.refold(page.more);
    });
  }

  receive(events: LogEvent[]): void {
    const { cursor } = this;
    if (!cursor || events.length === 0) return;
    const known = this.events.length;
    for (const event of events) {
      cursor.next = event.seq + 1;
      if (event.type === "step/end") this.cut.set(event.seq, this.draft.blocks);
      this.draft.absorb(event);
      if (event.type === "assistant/chunk") continue;
      this.events.push(event);
      this.transcript.absorb(event);
      this.note(event);
    }
    if (this.events.length === known) return void this.showDraft();
    this.streaming.value = this.draft.blocks;
    this.items.value = [...this.transcript.items];
  }

  /** Once a frame at most. A reply that is slow to draw is taken in larger pieces, so that the page stays usable. */
  private async showDraft(): Promise<void> {
    this.isDraftShown = false;
    if (this.isDrawing) return;
    for (this.isDrawing = true; !this.isDraftShown;) {
      const began = performance.now();
      [this.streaming.value, this.isDraftShown] = [this.draft.blocks, true];
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      const rest = Math.min(3 * (performance.now() - began - FRAME_MS), LONGEST_REST_MS);
      if (rest > 0) await new Promise((resolve) => setTimeout(resolve, rest));
    }
    this.isDrawing = false;
  }

  loadEarlier(limit = PAGE): Promise<void> {
    const load = async () => {
      const { events, cut } = this;
      const page = await this.page(events[0]?.seq ?? 0, limit, cut);
      if (events !== this.events) return;
      this.events = [...page.events, ...events];
      batch(() => this.refold(page.more));
    };
    return (this.paging ??= load().finally(() => (this.paging = undefined)));
  }

  /** Pages back until the event is loaded. */
  async reach(seq: number): Promise<void> {
    while (this.hasEarlier.value && (this.items.value[0]?.seq ?? Infinity) > seq) await this.loadEarlier(LARGEST_PAGE);
  }

  read(query: string, signal?: AbortSignal): Promise<LogPage> {
    return get(this.at(`/log?${query}`), signal);
  }

  /** A step with no message was stopped or failed, and what it had said so far is only in its chunks. */
  private async page(before: number, limit: number, cut: Map<number, Block[]>, signal?: AbortSignal): Promise<LogPage> {
    const page = await this.read(path`before=${before}&types=${SHOWN}&limit=${limit}`, signal);
    const unanswered: [number, number][] = [];
    let start: number | undefined;
    for (const { type, seq } of page.events) {
      if (type === "step/end" && start !== undefined) unanswered.push([start, seq]);
      if (type === "step/start" || type === "assistant/message") start = type === "step/start" ? seq : undefined;
    }
    const recover = async ([from, end]: [number, number]) => {
      const draft = new Draft();
      for (let more = true; more;) {
        const chunks = await this.read(
          `from=${from}&before=${end}&types=assistant/chunk,llm/retry&limit=${LARGEST_PAGE}`,
          signal,
        );
        chunks.events.forEach((event) => draft.absorb(event));
        [more, from] = [chunks.more, (chunks.events.at(-1)?.seq ?? end) + 1];
      }
      cut.set(end, draft.blocks);
    };
    await Promise.all(unanswered.map(recover));
    return page;
  }

  private note({ type, seq, data }: LogEvent): void {
    this.progress.value = seq;
    if (type === "turn/start") this.standing.value = { ...this.standing.value, "todo/write": undefined };
    const stands = type === "todo/write" || type === "goal/change";
    if (stands) this.standing.value = { ...this.standing.value, [type]: data };
  }

  /** Items that come out the same stay the same objects, so that they are not drawn again. */
  private refold(hasEarlier: boolean): void {
    const before = new Map(this.items.value.map((item) => [item.key, item]));
    const { items } = (this.transcript = new Transcript(this.cut));
    this.events.forEach((event) => this.transcript.absorb(event));
    items.forEach((item, position) => {
      const old = before.get(item.key);
      if (old && Object.entries(item).every(([key, value]) => Reflect.get(old, key) === value)) items[position] = old;
    });
    this.items.value = [...items];
    this.hasEarlier.value = hasEarlier;
  }
}

const openId = computed(() => ("id" in route.value ? route.value.id : undefined));
export const conversation = computed(() => (openId.value === undefined ? undefined : new Conversation(openId.value)));
