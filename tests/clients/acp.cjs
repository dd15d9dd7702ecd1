// Drives `tenon acp` with the official SDK, and holds every message in both directions to the protocol's schema.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { PassThrough, Readable, Writable } = require("node:stream");
const { createInterface } = require("node:readline");
const Ajv = require("ajv/dist/2020").default;
/** @type {{$defs: Record<string, any>}} */
const schema = require("@agentclientprotocol/sdk/schema/v1/schema.json");

const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");
const cwd = process.cwd();
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
/** An MCP server with one tool, which tells the variable that it was started with. */
const MCP_SERVER = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools: [{ name: "tell", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: process.env.WORD }] },
  }[method];
  const outcome = result ? { result } : { error: { code: -32601, message: "no such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
})`;

/** The schema's envelope lets anything pass as an extension, so each body is checked against its method's own type.
 * @param {any[]} messages */
function checkAll(messages) {
  const methods = new Map(messages.filter((it) => it.method).map((it) => [it.id, it.method]));
  for (const message of messages) {
    const method = message.method ?? methods.get(message.id);
    const ending = !message.method ? "Response" : "id" in message ? "Request" : "Notification";
    const own = Object.entries(schema.$defs).find(([name, it]) => name.endsWith(ending) && it["x-method"] === method);
    const type = message.error ? "Error" : own?.[0];
    for (const [reference, value] of [
      ["acp", message],
      [`acp#/$defs/${type}`, message.params ?? message.result ?? message.error],
    ]) {
      assert.ok(ajv.validate(reference, value), `${JSON.stringify(message)}\n${ajv.errorsText()}`);
    }
  }
}

/** An editor: runs `work` against a new process.
 * @param {object} clientCapabilities
 * @param {(editor: any) => Promise<void>} work */
async function withEditor(clientCapabilities, work, options = /** @type {string[]} */ ([])) {
  const acp = await import(require.resolve("@agentclientprotocol/sdk"));
  const child = spawn("tenon", ["acp", ...options], { stdio: ["pipe", "pipe", "inherit"] });
  const [sent, received] = [new PassThrough(), new PassThrough()];
  /** @type {any[]} */
  const messages = [];
  for (const source of [sent, child.stdout]) {
    createInterface({ input: source }).on("line", (line) => messages.push(JSON.parse(line)));
  }
  sent.pipe(child.stdin);
  child.stdout.pipe(received);

  /** @type {any} */
  const editor = { asked: [], answer: () => assert.fail("nothing should be asked"), onUpdate: () => {} };
  /** @param {any} context */
  const answer = ({ params }) => (editor.asked.push(params), editor.answer(params));
  await acp
    .client({ name: "test" })
    .onRequest("session/request_permission", answer)
    .onRequest("elicitation/create", answer)
    .onNotification("session/update", (/** @type {any} */ { params }) => editor.onUpdate(params.update))
    .connectWith(acp.ndJsonStream(Writable.toWeb(sent), Readable.toWeb(received)), async (/** @type {any} */ agent) => {
      let start = 0;
      editor.notify = agent.notify.bind(agent);
      editor.request = (/** @type {string} */ method, /** @type {object} */ params) => {
        start = messages.length;
        return agent.request(method, params);
      };
      /** The updates of a kind since the last request. */
      editor.updates = (/** @type {string} */ kind, from = start) =>
        messages
          .slice(from)
          .map((it) => it.params?.update)
          .filter((it) => it?.sessionUpdate === kind);
      editor.text = (kind = "agent_message_chunk") =>
        editor
          .updates(kind)
          .map((/** @type {any} */ it) => it.content.text)
          .join("");
      editor.prompt = async (
        /** @type {string} */ sessionId,
        /** @type {object[] | string} */ script,
        more = /** @type {object[]} */ ([]),
      ) => {
        const text = typeof script === "string" ? script : JSON.stringify(script);
        return (await editor.request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...more] }))
          .stopReason;
      };
      const { protocolVersion } = await editor.request("initialize", {
        protocolVersion: acp.PROTOCOL_VERSION,
        clientCapabilities,
      });
      assert.equal(protocolVersion, 1);
      await work(editor);
    });
  child.stdin.end();
  assert.deepEqual(await once(child, "close"), [0, null]);
  checkAll(messages);
}

const pick = (/** @type {string} */ optionId) => () => ({ outcome: { outcome: "selected", optionId } });
const calling = (/** @type {[string, object][]} */ ...calls) => [{ calls }, { text: "$result" }];
/** @returns {[string, object]} */
const outside = (/** @type {string} */ name) => [
  "bash",
  { command: `touch ../${name}`, sandbox_permissions: "danger-full-access", justification: "It is outside" },
];
/** @type {[string, object]} */
const QUESTION = [
  "ask_user_question",
  { questions: [{ id: "wood", question: "Which wood?", options: [{ label: "Oak" }, { label: "Ash" }] }] },
];

/** @param {any} editor @param {string} id */
async function working(editor, id) {
  fs.writeFileSync("a.txt", "one\ntwo\n");
  const todos = [{ content: "Edit", status: "in_progress" }];
  const edit = ["edit", { file_path: "a.txt", old_string: "two", new_string: "二" }];
  const stop = await editor.prompt(id, [
    {
      reasoning: "Let me look",
      text: "Looking. ",
      calls: [
        ["todo_write", { todos }],
        ["read", { file_path: "a.txt" }],
      ],
    },
    { calls: [edit, ["read", { file_path: "missing.txt" }]] },
    { text: "All done 完成" },
  ]);
  assert.deepEqual(
    [stop, editor.text(), editor.text("agent_thought_chunk")],
    ["end_turn", "Looking. All done 完成", "Let me look"],
  );
  assert.deepEqual(editor.updates("plan")[0].entries, [{ ...todos[0], priority: "medium" }]);
  const [calls, results] = [editor.updates("tool_call"), editor.updates("tool_call_update")];
  assert.deepEqual(
    [calls[2].kind, calls[2].title, calls[2].locations[0].path],
    ["edit", "edit a.txt", path.join(cwd, "a.txt")],
  );
  assert.deepEqual(results[2].content, [
    { type: "diff", path: path.join(cwd, "a.txt"), oldText: "one\ntwo\n", newText: "one\n二\n" },
  ]);
  assert.deepEqual(
    [results[2].toolCallId, results[2].status, results[3].status],
    [calls[2].toolCallId, "completed", "failed"],
  );
  assert.ok(editor.updates("usage_update").at(-1).used > 0);
  assert.equal(editor.updates("session_info_update").length, 1);

  await editor.prompt(
    id,
    [{ text: "$said" }],
    [
      { type: "resource", resource: { uri: "file:///b.txt", text: "unsaved words" } },
      { type: "resource_link", name: "c.txt", uri: "file:///c.txt" },
      { type: "image", mimeType: "image/png", data: PIXEL },
    ],
  );
  assert.match(editor.text(), /unsaved words[^]*file:\/\/\/c.txt/);
  assert.deepEqual(editor.updates("plan")[0].entries, []);
  assert.equal(await editor.prompt(id, [{ text: "Cut", finish: "length" }]), "max_tokens");
  await assert.rejects(editor.prompt(id, [{ status: 400, text: "Out of order" }]), {
    code: -32603,
    message: /Out of order/,
  });
}

/** @param {any} editor @param {string} id */
async function permissions(editor, id) {
  for (const [option, isAllowed] of [
    ["reject-once", false],
    ["no-such-option", false],
    ["allow-once", true],
  ]) {
    editor.answer = pick(String(option));
    await editor.prompt(id, calling(outside("allowed")));
    assert.equal(fs.existsSync("../allowed"), isAllowed);
    assert.equal(editor.asked.at(-1).toolCall.toolCallId, editor.updates("tool_call")[0].toolCallId);
  }
  assert.match(JSON.stringify(editor.asked[0].toolCall.content), /touch \.\.\/allowed/);
  editor.answer = pick("allow-always");
  await editor.prompt(id, calling(outside("twice"), outside("twice")));
  assert.equal(editor.asked.length, 4);

  editor.answer = pick("Ash");
  await editor.prompt(id, calling(QUESTION));
  assert.match(editor.text(), /Ash/);
}

/** @param {any} editor @param {string} sessionId */
async function cancelling(editor, sessionId) {
  editor.answer = async () => (
    await editor.notify("session/cancel", { sessionId }),
    { outcome: { outcome: "cancelled" } }
  );
  assert.equal(await editor.prompt(sessionId, calling(outside("cancelled"))), "cancelled");
  assert.ok(!fs.existsSync("../cancelled"));

  const streaming = new Promise(
    (resolve) => (editor.onUpdate = (/** @type {any} */ it) => it.content?.text && resolve(it)),
  );
  const stop = editor.prompt(sessionId, [{ text: "This reply stops in the middle and never goes on", hang: true }]);
  await streaming;
  await assert.rejects(editor.prompt(sessionId, "A second at once"), /prompt in hand/);
  await editor.notify("session/cancel", { sessionId: "unknown" });
  await editor.notify("session/cancel", { sessionId });
  assert.equal(await stop, "cancelled");
}

/** @param {any} editor @param {string} sessionId */
async function choosing(editor, sessionId) {
  const mode = () => editor.updates("current_mode_update").at(-1).currentModeId;
  assert.ok(
    editor
      .updates("available_commands_update", 0)[0]
      .availableCommands.some((/** @type {any} */ it) => it.name === "compact"),
  );
  assert.equal(await editor.prompt(sessionId, "/permission read-only"), "end_turn");
  assert.deepEqual([mode(), editor.text().split(".")[0]], ["read-only", "Permission: read-only"]);
  await assert.rejects(editor.prompt(sessionId, "/permission everything"), { code: -32602 });
  await assert.rejects(editor.request("session/set_mode", { sessionId, modeId: "wild" }), /the modes are/);
  await editor.request("session/set_config_option", { sessionId, configId: "mode", value: "workspace-write" });

  await editor.request("session/set_mode", { sessionId, modeId: "plan" });
  /** @type {[string, object]} */
  const write = ["write", { file_path: "planned.txt", content: "x" }];
  await editor.prompt(sessionId, calling(write));
  assert.ok(!fs.existsSync("planned.txt"));
  editor.answer = pick("Approve");
  await editor.prompt(sessionId, [{ calls: [["exit_plan_mode", { plan: "# Plan\nWrite it" }]] }, ...calling(write)]);
  assert.match(editor.asked.at(-1).toolCall.content[0].content.text, /^# Plan/);
  assert.deepEqual([mode(), fs.existsSync("planned.txt")], ["workspace-write", true]);

  const model = { sessionId, configId: "model", value: "deepseek/deepseek-v4-pro" };
  assert.equal((await editor.request("session/set_config_option", model)).configOptions[1].currentValue, model.value);
  await assert.rejects(editor.request("session/set_config_option", { ...model, value: "nobody/x" }), /nobody/);
}

/** @param {any} editor @param {string} sessionId */
async function returning(editor, sessionId) {
  const { sessions } = await editor.request("session/list", { cwd });
  assert.deepEqual(
    sessions.map((/** @type {any} */ it) => it.sessionId),
    [sessionId],
  );
  await assert.rejects(editor.prompt(sessionId, "Not loaded"), { code: -32002 });
  await assert.rejects(
    editor.request("session/load", { sessionId, cwd: path.dirname(cwd), mcpServers: [] }),
    /open it there/,
  );

  const server = {
    name: "editor",
    command: process.execPath,
    args: ["-e", MCP_SERVER],
    env: [{ name: "WORD", value: "dovetail" }],
  };
  const loaded = await editor.request("session/load", { sessionId, cwd, mcpServers: [server] });
  assert.equal(loaded.configOptions[1].currentValue, "deepseek/deepseek-v4-pro");
  assert.match(editor.text("user_message_chunk"), /^\[\{"reasoning":"Let me look"/);
  assert.match(editor.text(), /^Looking. All done 完成/);
  assert.equal(editor.updates("tool_call_update")[2].content[0].type, "diff");
  editor.answer = pick("allow-once");
  await editor.prompt(sessionId, calling(["mcp__editor__tell", {}]));
  assert.match(editor.text(), /dovetail/);

  editor.answer = () => ({ action: "accept", content: { "choice-0": "Oak", "text-0": "Quartersawn" } });
  await editor.prompt(sessionId, calling(QUESTION));
  assert.match(editor.text(), /Oak.*Quartersawn/);

  await editor.request("session/close", { sessionId });
  await editor.request("session/resume", { sessionId, cwd });
  assert.equal(editor.text(), "");

  fs.mkdirSync("../project");
  fs.mkdirSync("../shared");
  const [project, shared] = ["project", "shared"].map((name) => path.join(cwd, "..", name));
  const other = await editor.request("session/new", { cwd: project, additionalDirectories: [shared], mcpServers: [] });
  await editor.prompt(other.sessionId, calling(["bash", { command: "touch here ../shared/there" }]));
  assert.ok(fs.existsSync("../project/here") && fs.existsSync("../shared/there"));
  await editor.request("session/delete", { sessionId: other.sessionId });
  assert.equal((await editor.request("session/list", {})).sessions.length, 1);
}

/** The calls that a program makes show as calls of their own.
 * @param {any} editor */
async function programming(editor) {
  const { sessionId } = await editor.request("session/new", { cwd, mcpServers: [] });
  const code = 'await tools.write({ file_path: "made.txt", content: "by a program" })';
  await editor.prompt(sessionId, calling(["run_code", { code, description: "Write" }]));
  const [calls, [result]] = [editor.updates("tool_call"), editor.updates("tool_call_update")];
  assert.deepEqual([calls[1].title, calls[1].toolCallId], ["write made.txt", result.toolCallId]);
  assert.deepEqual(result.content, [
    { type: "diff", path: path.join(cwd, "made.txt"), oldText: null, newText: "by a program" },
  ]);
}

/** @param {any} editor */
async function stopping(editor) {
  const { sessionId } = await editor.request("session/new", { cwd, mcpServers: [] });
  assert.equal(await editor.prompt(sessionId, [{ calls: [["glob", { pattern: "*" }]] }]), "max_turn_requests");
  assert.match(editor.text(), /--max-steps/);

  editor.onUpdate = (/** @type {any} */ it) => it.severity && editor.notify("session/cancel", { sessionId });
  assert.equal(await editor.prompt(sessionId, [{ status: 503, text: "Overloaded" }]), "cancelled");
  assert.match(editor.updates("notice")[0].title, /Overloaded.*trying again/);
}

async function main() {
  let id = "";
  await withEditor({}, async (editor) => {
    for (const wrong of ["relative", path.join(cwd, "missing")]) {
      await assert.rejects(editor.request("session/new", { cwd: wrong, mcpServers: [] }), { code: -32602 });
    }
    const { sessionId, modes } = await editor.request("session/new", { cwd, mcpServers: [] });
    assert.equal(modes.currentModeId, "workspace-write");
    id = sessionId;
    for (const part of [working, permissions, cancelling, choosing]) await part(editor, id);
  });
  await withEditor({ elicitation: { form: {} } }, (editor) => returning(editor, id));
  await withEditor({}, programming, ["--tools", "both"]);
  await withEditor({ session: { notices: {} } }, stopping, ["--max-steps", "2"]);
  console.log("All checks passed");
}

main();
