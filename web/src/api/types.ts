// The shapes of openapi.yml and docs/log-format.md, as far as the client reads them.

export type Json = Record<string, unknown>;

export interface Failure {
  code: string;
  message: string;
}

export type Block =
  | { type: "text" | "reasoning"; text: string }
  | { type: "image"; attachment: { attachmentId: string } }
  | { type: "tool-call"; id: string; name: string; arguments: string }
  | { type: "tool-result"; toolCallId: string; content: Block[]; isError?: boolean };

export interface Message {
  role: string;
  content: Block[];
  source: { kind: string; plugin?: string; model?: string };
}

export type Chunk =
  | { type: "text-delta" | "reasoning-delta"; index: number; text: string }
  | { type: "tool-call-delta"; index: number; id: string; name?: string; argumentsDelta: string }
  | { type: "block-end"; index: number; block: Block }
  | { type: "usage" | "finish" };

export interface EndReason {
  kind: string;
  reason?: string | { kind: string };
  error?: Failure;
}

export interface Todo {
  content: string;
  status: string;
}

interface SubCall {
  rootCallId: string;
  subCallId: string;
  name: string;
  arguments: unknown;
}

export interface EventData {
  "turn/start": { turn: number };
  "turn/end": { turn: number; reason: EndReason };
  "step/start": { turn: number; step: number };
  "step/end": { turn: number; step: number };
  "user/message": Message;
  "assistant/chunk": { chunk: Chunk };
  "assistant/message": { message: Message; usage?: { outputTokens: number } };
  "tool/call": { callId: string; name: string; arguments: string };
  "tool/result": { message: Message; meta?: Json };
  "tool/code-dispatch-start": SubCall;
  "tool/code-dispatch": SubCall & { isError: boolean; content: Block[]; meta?: Json };
  "request/sent": { purpose?: string };
  "approval/asked": { id: string; callId?: string };
  "approval/decided": { id: string; outcome: string };
  "llm/retry": { delayMs: number; failure: Failure };
  "command/run": { name: string; input: string };
  "command/done": { runSeq: number; text?: string; error?: Failure };
  "compaction/end": { error?: string };
  "plugin/swapped": { row: string };
  "todo/write": { todos: Todo[] };
  "subagent/started": { childSessionId: string; label: string; callId?: string };
  "workflow/progress": { callId: string; phase?: string; message?: string };
  "runtime-plugin/changed": { name: string; purpose: string; state: "running" | "stopped" | "removed" };
  "goal/change": { goal: Goal | null };
}

export interface Goal {
  objective: string;
  phase: "active" | "paused" | "blocked" | "complete";
  round: number;
  blockedReason?: string;
}

/** A log also holds types that are not listed here, which a `switch` passes over. */
export type LogEvent = {
  [Type in keyof EventData]: {
    type: Type;
    seq: number;
    time: number;
    data: EventData[Type];
    surfaceOp?: unknown;
    author?: string;
  };
}[keyof EventData];

export interface LogPage {
  events: LogEvent[];
  more: boolean;
}

export interface Options {
  model?: string | null;
  reasoningEffort?: string | null;
  permission?: string | null;
  allowNetwork?: boolean | null;
  plan?: boolean | null;
}

export interface Approval {
  kind: "approval";
  id: string;
  toolName: string;
  reason: string;
  preview: string;
  format: string | null;
  rule: string | null;
}

export interface Question {
  id: string;
  text: string;
  header: string | null;
  detail: string | null;
  choices: { label: string; description: string | null }[];
  multiSelect: boolean;
}

export interface Questions {
  kind: "questions";
  id: string;
  questions: Question[];
}

export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  cost: number | null;
  contextTokens: number;
  contextWindow: number | null;
}

export interface Queued {
  id: string;
  delivery: "steer" | "followup";
  text: string;
  images: number;
}

export interface State {
  instance: string;
  running: boolean;
  title: string | null;
  options: Options;
  prompts: (Approval | Questions)[];
  queue: Queued[];
  jobs: { id: string; label: string }[];
  usage: Usage | null;
}

export interface Session {
  id: string;
  cwd: string;
  agentPreset?: string;
  parentSession?: string;
  delegationDepth: number;
  streamFrom: number;
  state: State;
}

export interface Summary {
  id: string;
  title: string | null;
  cwd: string;
  updatedAt: number;
  parentSession: string | null;
  delegationDepth: number;
}

export interface Hit {
  session: Summary;
  seq: number;
  type: string;
  snippet: string;
}

export interface Overview {
  instance: string;
  revision: number;
  plugins: string;
  running: string[];
  waiting: string[];
}

export interface Info {
  version: string;
  cwd: string;
  local: boolean;
  permission: string;
  presets: { name: string; description: string; error?: string }[];
}

export interface Model {
  id: string;
  provider: string;
  name: string;
  contextWindow: number | null;
  reasoningEfforts: string[];
}

export interface Models {
  default: Model | null;
  problem: Failure | null;
  models: Model[];
}

export interface Provider {
  id: string;
  name: string;
  baseURL: string | null;
  keyName: string | null;
  key: "stored" | "environment" | null;
  inSettings: boolean;
  problem: Failure | null;
}

export interface Schema {
  type?: string | string[];
  description?: string;
  default?: unknown;
  enum?: unknown[];
  minimum?: number;
  maximum?: number;
  properties?: Record<string, Schema>;
  required?: string[];
}

export interface Row {
  id: string;
  status: "active" | "pending" | "failed" | "disabled";
  reason: string | null;
  shipped: boolean;
  name: string | null;
  version: string | null;
  description: string | null;
  sha256: string | null;
  preset: string | null;
  origin: string;
  required: boolean;
  config: Json | null;
  schema: Schema | null;
  grant: { provide?: string[] };
  powers: string[];
  entries: { kind: string; name: string }[];
  canRollBack: boolean;
  calls: number;
  failures: number;
  busyMs: number;
}

export interface Review {
  name: string;
  version: string;
  description: string;
  sha256: string;
  offers: string[];
  powers: string[];
  widens: string[];
  granted: string[];
  config: Schema | null;
}

export interface Extension {
  name: string;
  row: string;
  title: string;
  html: string;
}

export interface Restoration {
  path: string;
  diff: string;
  conflict: boolean;
  problem: string | null;
}

export interface SentRequest {
  header: { config: Json; system?: string; tools?: { name: string; description: string }[] };
  messages: Message[];
}
