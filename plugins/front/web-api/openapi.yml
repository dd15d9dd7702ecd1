openapi: 3.1.0
info:
  title: tenon
  version: 0.1.0
  description: |
    The API of `tenon web`. docs/http-api.md explains the event stream, and docs/log-format.md the events.
    Operations tagged `local` work only from the server's machine, at a loopback address.
servers: [{ url: "http://127.0.0.1:3080" }]
security: [{ token: [] }]

x-shared:
  id: &id { name: id, in: path, required: true, schema: { type: string } }
  row: &row { name: row, in: path, required: true, schema: { type: string } }
  message: &message { name: message, in: path, required: true, schema: { type: string } }
  cwd: &cwd { name: cwd, in: query, schema: { type: string }, description: A workspace }
  subagents: &subagents { name: subagents, in: query, schema: { type: boolean, default: false } }
  types: &types
    name: types
    in: query
    schema: { type: string, default: "*" }
    description: Event types with commas between them. `tool/*` is a prefix, and `!assistant/chunk` leaves a type out
  wasm: &wasm { required: true, content: { application/wasm: {} } }
  error: &error { description: A failure, content: { application/json: { schema: { $ref: "#/components/schemas/Failure" } } } }
  done: &done { "200": { description: Done, content: { application/json: { schema: { type: object } } } }, default: *error }
  session: &session { description: The session, content: { application/json: { schema: { $ref: "#/components/schemas/Session" } } } }
  plugin: &plugin { description: The row as it is now, content: { application/json: { schema: { $ref: "#/components/schemas/Plugin" } } } }
  stream: &stream { "200": { description: Server-sent events, content: { text/event-stream: {} } }, default: *error }
  queued: &queued
    "202":
      description: The message is stored, and waits for the agent
      content: { application/json: { schema: { type: object, required: [id], properties: { id: { type: string } } } } }
    default: *error

paths:
  /healthz:
    get: { operationId: health, summary: Whether the server is up, security: [], responses: *done }
  /metrics:
    get:
      operationId: metrics
      summary: Calls, failures and time of each plugin, and counts of sessions
      responses: { "200": { description: Prometheus's text format, content: { text/plain: {} } }, default: *error }
  /api/openapi.yml:
    get:
      operationId: describe
      summary: This file
      responses: { "200": { description: OpenAPI, content: { application/yaml: {} } }, default: *error }
  /api/info:
    get:
      operationId: info
      summary: The server, and what a new session starts with
      responses:
        "200":
          description: The server
          content:
            application/json:
              schema:
                type: object
                required: [version, cwd, local, permission, presets]
                properties:
                  version: { type: string }
                  cwd: { type: string }
                  local: { type: boolean, description: Whether this client may use the local operations }
                  permission: { type: string }
                  presets: { type: array, items: { type: object, required: [name, description] } }
        default: *error
  /api/events:
    get: { operationId: followOverview, summary: A stream of `overview` frames, responses: *stream }
  /api/search:
    get:
      operationId: search
      summary: Finds literal text in messages, calls and results
      parameters:
        - { name: q, in: query, required: true, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, minimum: 0, maximum: 1000, default: 20 } }
        - *cwd
        - *subagents
      responses:
        "200":
          description: At most three hits from each session
          content:
            application/json:
              schema:
                type: object
                required: [hits]
                properties:
                  hits:
                    type: array
                    items:
                      type: object
                      required: [session, seq, time, type, snippet]
                      properties: { session: { $ref: "#/components/schemas/Summary" } }
        default: *error
  /api/files:
    get:
      operationId: findFiles
      summary: At most 30 of a workspace's files whose path holds some text
      parameters: [{ name: q, in: query, schema: { type: string } }, *cwd]
      responses:
        "200":
          description: Relative paths, the most recently changed first
          content:
            application/json:
              schema: { type: object, required: [files], properties: { files: { type: array, items: { type: string } } } }
        default: *error
  /api/commands:
    get:
      operationId: listCommands
      summary: The slash commands, of one session or of all
      parameters: [{ name: session, in: query, schema: { type: string } }]
      responses:
        "200":
          description: Sorted by name
          content:
            application/json:
              schema:
                type: object
                required: [commands]
                properties: { commands: { type: array, items: { type: object, required: [name, description, hint] } } }
        default: *error
  /api/sessions:
    get:
      operationId: listSessions
      summary: Sessions, the most recently active first
      parameters:
        - { name: offset, in: query, schema: { type: integer, minimum: 0, default: 0 } }
        - { name: limit, in: query, schema: { type: integer, minimum: 0, maximum: 1000, default: 100 } }
        - *cwd
        - *subagents
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [sessions, more]
                properties:
                  sessions: { type: array, items: { $ref: "#/components/schemas/Summary" } }
                  more: { type: boolean }
        default: *error
    post:
      operationId: createSession
      summary: Makes a session, which is stored from its first event on
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                id: { type: string, description: By default the server makes one }
                cwd: { type: string, description: By default where the server was started }
                preset: { type: string }
                options: { $ref: "#/components/schemas/Options" }
      responses: { "201": *session, default: *error }
  /api/sessions/{id}:
    parameters: [*id]
    get: { operationId: getSession, summary: A session's header and state, responses: { "200": *session, default: *error } }
    patch:
      operationId: amendSession
      summary: Renames a session, or merges options into its own
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: { title: { type: string }, options: { $ref: "#/components/schemas/Options" } }
      responses: { "200": *session, default: *error }
    delete: { operationId: deleteSession, summary: Stops a session and deletes it, responses: *done }
  /api/sessions/{id}/fork:
    parameters: [*id]
    post:
      operationId: forkSession
      summary: Copies a session's finished turns into a new one
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: { through: { type: integer, minimum: 0, description: "The last seq to copy, outside any turn" } }
      responses: { "201": *session, default: *error }
  /api/sessions/{id}/rewind:
    parameters: [*id]
    get:
      operationId: planRewind
      summary: What going back to the end of a turn would do to the files
      parameters: [{ name: turn, in: query, required: true, schema: { type: integer, minimum: 0 } }]
      responses:
        "200":
          description: The plan
          content:
            application/json:
              schema:
                type: object
                required: [files, state]
                properties: { files: { $ref: "#/components/schemas/Restorations" }, state: { type: string } }
        default: *error
    post:
      operationId: rewind
      summary: Carries out a plan, and forks the session at that turn
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [turn, state]
              properties:
                turn: { type: integer, minimum: 0 }
                state: { type: string }
                overwrite: { type: boolean, description: Also put back files that someone else has changed }
      responses:
        "200":
          description: The fork's id, and the files
          content:
            application/json:
              schema:
                type: object
                required: [fork, files]
                properties: { fork: { type: string }, files: { $ref: "#/components/schemas/Restorations" } }
        default: *error
  /api/sessions/{id}/events:
    parameters: [*id]
    get:
      operationId: followSession
      summary: The session's events from a seq on, and its state whenever that changes
      parameters:
        - { name: from, in: query, schema: { type: integer, minimum: 0, default: 0 } }
        - { name: instance, in: query, schema: { type: string }, description: Fails with SERVER_RESTARTED unless it is the server's }
        - { name: overview, in: query, schema: { type: boolean, default: false }, description: Adds `overview` frames }
        - { name: Last-Event-ID, in: header, schema: { type: string }, description: In the place of `from` and `instance` }
        - *types
      responses: *stream
  /api/sessions/{id}/log:
    parameters: [*id]
    get:
      operationId: readLog
      summary: A page of events. With `from` it has the first of the range, and without, the last
      parameters:
        - { name: from, in: query, schema: { type: integer, minimum: 0 } }
        - { name: before, in: query, schema: { type: integer, minimum: 0 } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 5000, default: 500 } }
        - *types
      responses:
        "200":
          description: Oldest first. A page also ends at 8 MiB
          content:
            application/json:
              schema:
                type: object
                required: [events, more]
                properties: { events: { type: array, items: { $ref: "#/components/schemas/Event" } }, more: { type: boolean } }
        default: *error
  /api/sessions/{id}/export:
    parameters: [*id]
    get:
      operationId: exportSession
      summary: As `tenon session export`
      responses: { "200": { description: A header line and the events, content: { application/jsonl: {} } }, default: *error }
  /api/sessions/{id}/requests/{seq}:
    parameters: [*id, { name: seq, in: path, required: true, schema: { type: integer, minimum: 0 } }]
    get:
      operationId: getRequest
      summary: What the model saw, for the `request/sent` event at a seq
      responses:
        "200":
          description: The request
          content:
            application/json:
              schema:
                type: object
                required: [hash, purpose, header, messages]
                properties: { header: { type: object, required: [config] }, messages: { type: array } }
        default: *error
  /api/sessions/{id}/messages:
    parameters: [*id]
    post:
      operationId: sendMessage
      summary: Says something to the agent
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                text: { type: string }
                images: { type: array, maxItems: 20, items: { type: string }, description: Attachment ids }
                steer: { type: boolean, description: "For the next step, not the next turn" }
      responses: *queued
  /api/sessions/{id}/messages/{message}:
    parameters: [*id, *message]
    delete: { operationId: withdrawMessage, summary: Takes back a message that waits, responses: *done }
  /api/sessions/{id}/messages/{message}/steer:
    parameters: [*id, *message]
    post: { operationId: steerMessage, summary: Moves a message from the next turn to the next step, responses: *queued }
  /api/sessions/{id}/cancel:
    parameters: [*id]
    post:
      operationId: cancel
      summary: Stops the turn and, unless `keepQueue`, discards what waits
      requestBody:
        content:
          application/json:
            schema: { type: object, additionalProperties: false, properties: { keepQueue: { type: boolean } } }
      responses: *done
  /api/sessions/{id}/commands:
    parameters: [*id]
    post:
      operationId: runCommand
      summary: Runs a line such as `/compact`
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, additionalProperties: false, required: [line], properties: { line: { type: string } } }
      responses:
        "200":
          description: What it says
          content: { application/json: { schema: { type: object, required: [text], properties: { text: { type: string } } } } }
        default: *error
  /api/sessions/{id}/attachments:
    parameters: [*id]
    post:
      operationId: attach
      summary: Stores a PNG, JPEG, GIF or WebP image of at most 5 MiB
      requestBody: { required: true, content: { image/*: {} } }
      responses:
        "201": { description: The attachment, content: { application/json: { schema: { type: object, required: [id, mediaType] } } } }
        default: *error
  /api/sessions/{id}/attachments/{attachment}:
    parameters: [*id, { name: attachment, in: path, required: true, schema: { type: string } }]
    get:
      operationId: getAttachment
      summary: An attachment's bytes
      responses: { "200": { description: The bytes, content: { image/*: {}, application/octet-stream: {} } }, default: *error }
  /api/sessions/{id}/prompts/{prompt}:
    parameters: [*id, { name: prompt, in: path, required: true, schema: { type: string } }]
    post:
      operationId: answerPrompt
      summary: Answers an approval with `outcome`, or questions with `answers`
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                outcome: { enum: [allowed-once, allowed-for-session, rejected] }
                answers:
                  type: array
                  description: A question with no answer counts as skipped
                  items:
                    type: object
                    required: [id, selected]
                    properties:
                      id: { type: string }
                      selected: { type: array, items: { type: string }, description: Labels }
                      custom: { type: [string, "null"] }
      responses: *done
  /api/models:
    get:
      operationId: listModels
      summary: The models that are ready, and the default or why there is none
      responses:
        "200":
          description: The models
          content:
            application/json:
              schema:
                type: object
                required: [default, problem, models]
                properties: { models: { $ref: "#/components/schemas/Models" } }
        default: *error
  /api/providers:
    get:
      operationId: listProviders
      tags: [local]
      summary: Each route, and where its key comes from
      responses:
        "200":
          description: The routes
          content:
            application/json:
              schema:
                type: object
                required: [providers]
                properties:
                  providers:
                    type: array
                    items:
                      type: object
                      required: [id, name, api, baseURL, keyName, key, inSettings, problem]
                      properties: { key: { enum: [stored, environment, null] } }
        default: *error
  /api/providers/{id}/discover:
    parameters: [*id]
    post:
      operationId: discoverModels
      tags: [local]
      summary: Asks a route's server for its models
      responses:
        "200":
          description: The models
          content:
            application/json:
              schema: { type: object, required: [models], properties: { models: { $ref: "#/components/schemas/Models" } } }
        default: *error
  /api/credentials/{name}:
    parameters: [{ name: name, in: path, required: true, schema: { type: string } }]
    put:
      operationId: storeKey
      tags: [local]
      summary: Stores a key, which nothing reads back
      requestBody:
        required: true
        content: { application/json: { schema: { type: object, required: [value], properties: { value: { type: string } } } } }
      responses: *done
    delete: { operationId: removeKey, tags: [local], summary: Removes a stored key, responses: *done }
  /api/settings:
    get:
      operationId: getSettings
      tags: [local]
      summary: "From settings.yaml: model, permission, providers and reasoningEffort"
      responses: *done
    post:
      operationId: changeSetting
      tags: [local]
      summary: Sets the value at a path under one of those keys; null removes it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [path, value]
              properties: { path: { type: array, minItems: 1, items: { type: string } }, value: {} }
      responses: *done
  /api/inspect:
    post:
      operationId: inspectPlugin
      tags: [local]
      summary: What a component offers and asks for, read without running it
      parameters: [{ name: row, in: query, schema: { type: string }, description: A row to compare its grant with }]
      requestBody: *wasm
      responses:
        "200":
          description: As `tenon plugin inspect --json`
          content: { application/json: { schema: { type: object, required: [name, sha256, offers, powers, widens] } } }
        default: *error
  /api/plugins:
    get:
      operationId: listPlugins
      summary: The rows of this process
      responses:
        "200":
          description: As `tenon plugin list --json`
          content:
            application/json:
              schema:
                type: object
                required: [plugins]
                properties: { plugins: { type: array, items: { $ref: "#/components/schemas/Plugin" } } }
        default: *error
    post:
      operationId: addPlugin
      tags: [local]
      summary: Installs a component in a new row, with all that it asks for
      parameters:
        - { name: id, in: query, schema: { type: string } }
        - { name: config, in: query, schema: { type: string }, description: JSON }
      requestBody: *wasm
      responses: { "201": *plugin, default: *error }
  /api/plugins/{row}:
    parameters: [*row]
    put:
      operationId: swapPlugin
      tags: [local]
      summary: Puts a component in a row while it runs
      parameters: [{ name: widen, in: query, schema: { type: boolean, default: false }, description: Grant what more it asks for }]
      requestBody: *wasm
      responses: { "200": *plugin, default: *error }
    patch:
      operationId: amendPlugin
      tags: [local]
      summary: Disables, enables or configures a row
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, additionalProperties: false, properties: { disabled: { type: boolean }, config: {} } }
      responses: { "200": *plugin, default: *error }
    delete:
      operationId: removePlugin
      tags: [local]
      summary: Removes a row, or returns a shipped one to how it came
      responses: { "200": *plugin, default: *error }
  /api/plugins/{row}/rollback:
    parameters: [*row]
    post:
      operationId: rollBackPlugin
      tags: [local]
      summary: Returns a row to the version before its last swap
      responses: { "200": *plugin, default: *error }
  /api/ui:
    get:
      operationId: listUi
      summary: The panels and tool cards that plugins add. Their own routes are under /api/ext/ROW
      responses:
        "200":
          description: Each has `name`, `row`, `title` and `html`
          content: { application/json: { schema: { type: object, required: [panels, cards] } } }
        default: *error

components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  schemas:
    Failure:
      type: object
      required: [error]
      properties:
        error: { type: object, required: [code, message], properties: { code: { type: string }, message: { type: string } } }
    Event:
      type: object
      required: [type, seq, time, data]
      properties: { type: { type: string }, seq: { type: integer }, time: { type: integer }, author: { type: string } }
    Summary:
      type: object
      required: [id, title, cwd, createdAt, updatedAt, events, parentSession, delegationDepth]
    Options:
      type: object
      description: In a change, null removes a key
      properties:
        model: { type: [string, "null"], description: ROUTE/MODEL }
        reasoningEffort: { type: [string, "null"] }
        permission: { enum: [read-only, workspace-write, danger-full-access, null] }
        allowNetwork: { type: [boolean, "null"] }
        plan: { type: [boolean, "null"], description: Plan mode }
        addDirs: { type: [array, "null"], items: { type: string } }
        tools: { enum: [native, code, both, null] }
        maxSteps: { type: [integer, "null"], minimum: 1 }
        maxTokens: { type: [integer, "null"], minimum: 1 }
        timeoutMs: { type: [integer, "null"], minimum: 1 }
    Session:
      type: object
      required: [id, createdAt, cwd, delegationDepth, events, streamFrom, state]
      properties:
        events: { type: integer, description: The seq that the next event will have }
        streamFrom: { type: integer, description: "Where the open step starts, or else `events`" }
        state: { $ref: "#/components/schemas/State" }
    State:
      type: object
      required: [instance, running, title, options, prompts, queue, jobs, usage]
      properties:
        instance: { type: string, description: New with each start of the server }
        running: { type: boolean }
        title: { type: [string, "null"] }
        options: { $ref: "#/components/schemas/Options" }
        prompts:
          type: array
          items:
            oneOf:
              - required: [id, kind, toolName, callId, reason, preview, format, rule]
                properties: { kind: { const: approval } }
              - required: [id, kind, questions]
                properties:
                  kind: { const: questions }
                  questions: { type: array, items: { required: [id, text, header, detail, choices, multiSelect] } }
        queue:
          type: array
          items: { required: [id, delivery, text, images], properties: { delivery: { enum: [steer, followup] } } }
        jobs: { type: array, items: { required: [id, label] } }
        usage:
          type: [object, "null"]
          required: [inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, cost, contextTokens, contextWindow]
    Restorations:
      type: array
      items: { type: object, required: [path, diff, conflict, problem] }
    Models:
      type: array
      items: { type: object, required: [id, provider, name, contextWindow, acceptsImages, reasoningEfforts] }
    Plugin:
      type: object
      required: [id, status]
      properties:
        status: { enum: [active, pending, failed, disabled, removed] }
        powers: { type: array, items: { type: string }, description: Its grant in words }
        schema: { description: The JSON Schema of its configuration }
        calls: { type: integer }
        failures: { type: integer }
        busyMs: { type: number }
