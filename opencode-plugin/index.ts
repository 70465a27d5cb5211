// harn's OpenCode plugin. It puts the host's hooks and events into agent-hook's payloads and applies the
// replies. It decides nothing. It is one file, with no imports beyond node:, so that it needs no install.
import { type ChildProcessWithoutNullStreams, type StdioOptions, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { closeSync, existsSync, openSync, readFileSync, readSync, realpathSync, unlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, dirname, isAbsolute, join, relative, resolve } from "node:path"
import { fileURLToPath } from "node:url"
import type { Plugin } from "@opencode/plugin"
import type { Hooks, PluginInput } from "@opencode-ai/plugin"

// The recorder: one agent-hook process, and the frames that it has not yet stored.

type Reply = { decision?: "allow" | "ask" | "deny"; rule?: string; reason?: string; context?: string; stop?: string }
type Message = Reply & { id?: number; unsaved?: string; saved?: number; session_id?: string; prompt?: string }
type Frame = { json: string; applied?: Reply; settle?: (reply?: Reply) => void }
type Rehearsal = "exact" | "stand-in"
type Settings = { launcher?: string; on_failure?: "refuse" | "allow" }

const MAX_QUEUED_CHARACTERS = 128 * 1024 * 1024
const SILENT_SECONDS = 5
const CHARACTERS_A_SECOND = 1_000_000 // The least that a recorder gets through, whatever the text.
const MAX_FAILED_STARTS = 2
const MAILBOX_MS = 2
const FLUSH_BYTES = 4096 // Bun holds back a shorter write until its event loop turns.
const REHEARSAL_CHARACTERS = 16 * 1024
const CLOSE_MS = 2500 // The host waits three seconds for cleanup.

function read(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, "utf8") : undefined
}

/** Look for agent-hook beside this file, then in the main checkout, then on PATH. */
function findLauncher(): Settings | undefined {
  const here = dirname(fileURLToPath(import.meta.url))
  const root = resolve(here, "../../..")
  const worktree = existsSync(join(root, ".git/HEAD")) ? undefined : read(join(root, ".git"))
  const main = worktree && resolve(root, worktree.replace("gitdir:", "").trim(), "../../..")
  const noted = [here, ...(main ? [join(main, relative(root, here))] : [])].flatMap((folder): Settings[] => {
    try {
      const text = read(join(folder, "harnery.json"))
      return text === undefined ? [] : [{ ...JSON.parse(text.trim()) }]
    } catch {
      return [{}] // Wired, but broken: that is a failure, not a machine without harn.
    }
  })
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "agent-hook"))
  const launcher = [...noted.map((settings) => String(settings.launcher)), ...onPath].find(
    (path) => isAbsolute(path) && existsSync(path),
  )
  return launcher || noted.length ? { ...noted[0], launcher } : undefined
}

/**
 * Eight bytes of a nameless file, in which the recorder posts the id of each call that it has allowed, or
 * minus the id of one that it has more to say about. Waiting on the pipe would put a call behind whatever
 * else the host has queued, which takes longer than the recorder does.
 */
class Mailbox {
  readonly fd?: number
  private readonly posted = new Float64Array(1)
  private readonly never = new Int32Array(new SharedArrayBuffer(4))

  constructor() {
    try {
      const path = join(tmpdir(), `harn-${randomUUID()}`)
      this.fd = openSync(path, "wx+", 0o600)
      unlinkSync(path)
    } catch {} // The pipe alone is slower, and just as right.
  }

  allows(id: number): boolean {
    for (const deadline = performance.now() + MAILBOX_MS; this.fd && performance.now() < deadline; ) {
      Atomics.wait(this.never, 0, 0, 0.01)
      readSync(this.fd, this.posted, 0, 8, 0)
      if (Math.abs(this.posted[0]) === id) break
    }
    return this.posted[0] === id
  }
}

class Recorder {
  onPrompt = (_sessionID: string, _text: string): Promise<unknown> => Promise.resolve()
  private readonly header: string
  private readonly mailbox = new Mailbox()
  private readonly queue = new Map<number, Frame>()
  private readonly watchdog = setInterval(() => this.tick(), 1000).unref()
  private child?: ChildProcessWithoutNullStreams
  private settings: Settings = {}
  private sent = 0
  private heard = 0
  private characters = 0
  private evicted = 0
  private silence = 0
  private failures = 0
  private problem = ""
  private closed = false
  private onQuiet = () => {}

  constructor(
    private readonly directory: string,
    longLived: boolean,
  ) {
    this.header = JSON.stringify({ instance: randomUUID(), pid: process.pid, long_lived: longLived }).slice(1, -1)
    this.start()
  }

  tell(hook: string, payload: object): Frame {
    const id = ++this.sent
    const json = `"id":${id},${this.header},"hook":"${hook}","payload":${JSON.stringify(payload)}`
    this.child?.stdin.write(`${`{${json}}`.padEnd(hook === "pre-tool-use" ? FLUSH_BYTES : 0)}\n`)
    const added = { json }
    this.queue.set(id, added)
    this.characters += json.length
    for (const [oldest, frame] of this.characters > MAX_QUEUED_CHARACTERS ? this.queue : []) {
      if (this.characters <= MAX_QUEUED_CHARACTERS) break
      if (frame.settle || frame === added) continue
      this.forget(oldest, frame)
      this.evicted++
    }
    return added
  }

  /** A call is moments away. A dry run gives the recorder a head start, and is kept if the call matches. */
  rehearse(kind: Rehearsal, payload: object): void {
    if (this.heard < this.sent) return
    const json = `{${this.header},"rehearsal":"${kind}","hook":"pre-tool-use","payload":${JSON.stringify(payload)}}`
    if (json.length < REHEARSAL_CHARACTERS) this.child?.stdin.write(`${json.padEnd(FLUSH_BYTES)}\n`)
  }

  /** The reply to a frame. If the recorder stays down, a call is refused and anything else gets no answer. */
  ask(hook: string, payload: object): Reply | Promise<Reply> {
    const isCall = hook === "pre-tool-use"
    const frame = this.tell(hook, payload)
    if (!isCall && this.failures >= MAX_FAILED_STARTS) return {}
    if (isCall && this.child && this.mailbox.allows(this.sent)) {
      frame.applied = { decision: "allow" }
      return frame.applied
    }
    return new Promise((settle) => {
      frame.settle = (reply = isCall ? this.refusal() : {}) => {
        Object.assign(frame, { applied: reply, settle: undefined })
        settle(reply)
      }
      if (!this.child) this.start()
    })
  }

  async close(): Promise<void> {
    if (this.closed) return
    if (this.child && this.heard < this.sent) {
      await new Promise<void>((done) => {
        this.onQuiet = done
        setTimeout(done, CLOSE_MS).unref()
      })
    }
    this.closed = true
    clearInterval(this.watchdog)
    this.child?.stdin.end()
    this.child = undefined
    if (this.mailbox.fd) closeSync(this.mailbox.fd)
    this.giveUp()
  }

  private refusal(): Reply {
    if (this.settings.on_failure === "allow") return {}
    const reason = `Denied by harn rule recorder-down: The recorder is not running (${this.problem}).`
    const repair = "Ask the user to run: harn init --adapter opencode && harn doctor"
    return { decision: "deny", rule: "recorder-down", reason: `${reason} ${repair}` }
  }

  private start(): void {
    this.settings = findLauncher() ?? this.settings
    this.silence = 0
    if (this.closed || !this.settings.launcher) {
      this.problem = "agent-hook was moved or deleted"
      this.failures = MAX_FAILED_STARTS
      this.giveUp()
      return
    }
    // A project's PYTHONPATH must not put its modules in the place of harn's. Its check command gets it back.
    const held = Object.entries(process.env).map(([name, value]) => [name.replace(/^PYTHON/, "HARN_HELD_$&"), value])
    const env = Object.fromEntries(held)
    // Detached, it outlives the signal that ends a standalone host, and stops when its input does.
    const mailbox = this.mailbox.fd ? [this.mailbox.fd] : []
    const stdio: StdioOptions = ["pipe", "pipe", "pipe", ...mailbox]
    const options = {
      cwd: this.directory,
      env: { ...env, HARN_MAILBOX: mailbox.length ? "3" : "" },
      detached: true,
      stdio,
    }
    let child: ChildProcessWithoutNullStreams
    try {
      child = spawn(
        this.settings.launcher,
        ["serve", "--adapter", "opencode"],
        options,
      ) as ChildProcessWithoutNullStreams
    } catch (error) {
      this.lose(String(error))
      return
    }
    this.child = child
    let unread = ""
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = (unread + chunk).split("\n")
      unread = lines.pop() ?? ""
      for (const line of lines) if (this.child === child && line.startsWith("{")) this.hear(JSON.parse(line))
    })
    child.stderr.resume()
    child.stdin.on("error", () => {}) // The exit that follows says it all.
    child.on("error", (error) => this.child === child && this.lose(error.message))
    child.on("exit", (code, signal) => this.child === child && this.lose(`it exited with ${signal ?? code}`))
    child.unref()
    for (const { json, applied } of this.queue.values()) {
      child.stdin.write(`{${json}${applied ? `,"applied":${JSON.stringify(applied)}` : ""}}\n`)
    }
    const frames = this.evicted
    this.evicted = 0
    if (frames) this.tell("gap", { cwd: this.directory, frames })
  }

  private hear(message: Message): void {
    this.silence = this.failures = 0
    if (message.id !== undefined) {
      this.heard = message.id
      this.queue.get(message.id)?.settle?.(message)
    }
    const stored = message.unsaved ? 0 : (message.saved ?? message.id ?? 0)
    for (const [id, frame] of this.queue) {
      if (id > stored) break
      this.forget(id, frame)
    }
    if (stored) this.evicted = 0 // The recorder got them before the queue let them go.
    if (message.session_id && message.prompt) this.onPrompt(message.session_id, message.prompt).catch(() => {})
    if (this.heard === this.sent) this.onQuiet()
  }

  private forget(id: number, frame: Frame): void {
    this.queue.delete(id)
    this.characters -= frame.json.length
  }

  private tick(): void {
    if (!this.child) {
      if (this.queue.size) this.start()
    } else if (this.heard === this.sent) this.silence = 0
    else if (++this.silence > SILENT_SECONDS + this.characters / CHARACTERS_A_SECOND) {
      this.child.kill("SIGKILL")
      this.lose("it stopped answering")
    }
  }

  private lose(problem: string): void {
    this.child = undefined
    this.problem = problem
    if (++this.failures < MAX_FAILED_STARTS) this.start()
    else this.giveUp()
  }

  private giveUp(): void {
    for (const frame of this.queue.values()) frame.settle?.()
    this.onQuiet()
  }
}

// Sessions: what both generations of the host have in common.

type HostTokens = { input: number; output: number; reasoning: number; cache: { read: number; write: number } }
type Spent = { cost?: number; tokens?: HostTokens }
type Info = Spent & { parentID?: string; title?: string; fork?: { sessionID: string } }
type Call = {
  tool?: string
  input?: unknown
  hooked?: boolean // `before` has run.
  done?: boolean // Its result has been sent.
  ask?: string // The question that the guard wants raised.
  permission?: string
  files?: unknown
}
type Step = Spent & { id: string; model: string; started: number; files?: string[]; compaction?: boolean }

function usage({ cost, tokens }: Spent) {
  const { input, output, reasoning, cache } = tokens ?? {}
  return {
    cost_usd: cost,
    tokens: tokens && { input, output, reasoning, cache_read: cache?.read, cache_write: cache?.write },
  }
}

/** Go on with a value at once if it is at hand. Each `await` lets the host's other work in ahead of a call. */
function then<T, U>(value: T | Promise<T>, next: (value: T) => U | Promise<U>): U | Promise<U> {
  return value instanceof Promise ? value.then(next) : next(value)
}

class Session {
  readonly calls = new Map<string, Call>()
  ready: Promise<string | undefined> = Promise.resolve(undefined) // Gives the introduction, if one is due.
  held?: (() => void)[] // Events that came before the session was announced.
  parent?: Session
  title?: string
  undone?: { id: string; patches: Map<string, string> } // Where an undo stands, and what it did to each file.
  context?: string | null // Fixed for a turn, so that prompt caching holds. Undefined until asked for.
  stop?: string
  step?: Step
  finish?: string // Why the last step of this turn ended.
  requested?: number // V2 announces a step only once the model has begun to answer.
  answer = ""
  private answers: string[] = [] // Whole ones. A prompt that comes late in a turn gets another.

  constructor(
    readonly id: string,
    private readonly bridge: Bridge,
  ) {}

  tell(hook: string, fields: object = {}): void {
    this.bridge.recorder.tell(hook, this.payload(fields))
  }

  ask(hook: string, fields: object = {}): Reply | Promise<Reply> {
    return then(this.bridge.recorder.ask(hook, this.payload(fields)), (reply) => this.heed(reply))
  }

  rehearse(kind: Rehearsal, call: Call, ids: object): void {
    if (call.hooked) return
    this.bridge.recorder.rehearse(kind, this.payload({ tool_name: call.tool, tool_input: call.input, ...ids }))
  }

  call(key: string): Call {
    const call = this.calls.get(key) ?? {}
    this.calls.set(key, call)
    return call
  }

  async prompt(prompt: string, message_id: string, attachments: string[]): Promise<void> {
    this.stop = undefined
    const reply = await this.ask("user-prompt-submit", { prompt, message_id, attachments })
    if (this.context === undefined) this.context = reply.context ?? null
  }

  async turnContext(): Promise<string | null> {
    if (this.context === undefined) this.context = (await this.ask("context")).context ?? null
    return this.context
  }

  /** The question to put to a person first, if any. Throws if denied, which shows the model the reason. */
  before(fields: object): string | undefined | Promise<string | undefined> {
    this.answer = ""
    const asked = then(this.held && this.ready, () => this.ask("pre-tool-use", fields))
    return then(asked, (reply) => {
      if (reply.decision === "deny") throw new Error(reply.reason)
      return reply.decision === "ask" ? reply.reason : undefined
    })
  }

  finishStep(finish: string): void {
    this.finish = finish
    if (finish === "stop") this.answers.push(this.answer)
    if (finish === "stop" || finish === "tool-calls") this.answer = ""
  }

  /** An undo now reaches back to the message `id`, or with none it has been lifted. */
  revert(id?: string, patches = new Map<string, string>()): void {
    const before = this.undone
    const all = new Set([...patches.keys(), ...(before?.patches.keys() ?? [])])
    const files = [...all].filter((file) => patches.get(file) !== before?.patches.get(file))
    this.tell("revert", { message_id: id, redo: !id || (before && id > before.id), files })
    this.undone = id ? { id, patches } : undefined
  }

  spend(hook: "usage" | "compaction", step: Step, fields: object): void {
    const known = this.bridge.models.get(step.model)
    const { cost_usd, tokens } = usage(step)
    const facts = { model: step.model, message_id: step.id, started: step.started, files: step.files, tokens }
    // A host reports a cost of zero for a model that has no price.
    const cost = { cost_usd: cost_usd || known?.priced ? cost_usd : null, context_limit: known?.limit || null }
    void this.ask(hook, { ...facts, ...cost, ...fields })
    if (hook === "compaction") this.context = undefined
  }

  end(outcome: string, error: string | undefined, time?: number): void {
    const cause = outcome === "succeeded" ? undefined : (error ?? (this.stop || undefined))
    const answer = [...this.answers.splice(0), this.answer].filter(Boolean).join("\n\n") || undefined
    this.tell("stop", { outcome, error: cause, answer, time })
    this.context = this.step = this.stop = this.finish = undefined
    this.answer = ""
    this.calls.clear()
  }

  private heed(reply: Reply): Reply {
    if (reply.stop !== undefined) {
      this.stop = reply.stop
      this.parent?.heed(reply)
    }
    return reply
  }

  private payload(fields: object): object {
    return { session_id: this.id, cwd: this.bridge.directory, time: Date.now(), ...fields }
  }
}

class Bridge {
  readonly sessions = new Map<string, Session>()
  readonly models = new Map<string, { priced: boolean; limit?: number }>()
  readonly recorder: Recorder

  constructor(
    readonly directory: string,
    longLived: boolean,
    private readonly describe: (id: string) => Promise<Info & { version?: string }>,
  ) {
    this.recorder = new Recorder(directory, longLived)
  }

  /** A session of this directory. The first sight of it announces it, after its parent. */
  enter(id: string): Session {
    const known = this.sessions.get(id)
    if (known) return known
    const session = new Session(id, this)
    this.sessions.set(id, session)
    session.held = []
    session.ready = this.announce(session)
    return session
  }

  /** Handle an event in its turn, without making the host's event loop wait. */
  observe(session: Session | undefined, handle: (session: Session) => void): void {
    if (session?.held) session.held.push(() => handle(session))
    else if (session) handle(session)
  }

  private async announce(session: Session): Promise<string | undefined> {
    const info = await this.describe(session.id).catch(() => undefined)
    session.parent = info?.parentID ? this.enter(info.parentID) : undefined
    session.title = info?.title
    await session.parent?.ready
    const reply = session.ask("session-start", {
      parent_session_id: info?.parentID,
      forked_from: info?.fork?.sessionID,
      title: info?.title,
      host_version: info?.version,
      total: info?.tokens && usage(info),
    })
    const held = session.held ?? []
    session.held = undefined
    for (const handle of held) handle()
    return (await reply).context
  }
}

const STANDING_ASIDE = "harn is not installed on this machine, so sessions here are neither guarded nor recorded."

/** Wait until a session is announced. The first caller gets its introduction. */
async function introduce(session: Session): Promise<string | undefined> {
  const ready = session.ready
  session.ready = ready.then(() => undefined)
  return ready
}

// OpenCode V2.

type BusEvent = ReturnType<Plugin.Context["event"]["subscribe"]> extends AsyncIterable<infer E> ? E : never
type Shell = { id: string; status: string; exit?: unknown }

// These put a question to `permission.evaluate` themselves. For any other tool the plugin has to.
const EVALUATED = /^(shell|read|grep|glob|write|edit|patch|skill|subagent|webfetch|websearch)$/

// The text of a note that is only there for its description. It is kept from the model.
const FOR_THE_PERSON = "(harn showed the user why it asked.)"

function nameOf(model: { providerID: string; id: string }): string {
  return `${model.providerID}/${model.id}`
}

function textOf(content: unknown): string | undefined {
  return Array.isArray(content) ? content.flatMap((part) => part.text ?? []).join("\n") : (content as string)
}

function shellOutcome({ status, exit }: Shell) {
  const outcome = { timeout: "timed_out", killed: "interrupted" }[status] ?? (exit ? "failed" : "succeeded")
  return { outcome, exit_code: typeof exit === "number" ? exit : undefined }
}

async function setup(ctx: Plugin.Context): Promise<(() => Promise<void>) | undefined> {
  // The TUI shows only a note's description.
  const note = (sessionID: string, text: string, resume = false, description = text.split("\n")[0]) =>
    ctx.session.synthetic({ sessionID, text, description, resume }).catch(() => {})
  if (!findLauncher()) {
    // V2 shows a plugin's output nowhere, so this goes into the first session.
    let said: Promise<unknown> | undefined
    await ctx.session.hook("prompt", async ({ sessionID }) => {
      said ??= note(sessionID, STANDING_ASIDE)
      await said
    })
    return
  }
  const directory = ctx.location.directory
  const worktree = realpathSync(ctx.location.project.directory)
  const longLived = !process.argv.includes("--stdio") || process.env.HARN_LONG_LIVED === "1"
  const get = (sessionID: string) => ctx.session.get({ sessionID })
  const bridge = new Bridge(directory, longLived, async (id) => ({ ...(await get(id)), version: ctx.app.version }))
  const starting: { command: unknown; call: Call; session: string }[] = []
  const background = new Map<string, (shell: Shell, time: number) => void>()
  const busy = new Set<string>()
  const redone = new Set<string>()
  const queued = new Map<string, () => void>()
  bridge.recorder.onPrompt = (sessionID, text) => note(sessionID, text, true)

  await ctx.session.hook("prompt", async (event) => {
    const session = bridge.enter(event.sessionID)
    const introduction = await introduce(session)
    const files = (event.prompt.files ?? []).map((file) => file.name ?? file.uri.slice(0, 200))
    const submit = () => session.prompt(event.prompt.text, event.messageID, files)
    if (event.delivery === "queue" && busy.has(session.id)) queued.set(event.messageID, submit)
    else await submit()
    if (introduction)
      await ctx.session.synthetic({ sessionID: session.id, text: introduction, resume: false }).catch(() => {})
  })

  const beforeModelCall = async (event: { sessionID: string; model: { providerID: string; id: string } }) => {
    const resumed = !bridge.sessions.has(event.sessionID)
    const session = bridge.enter(event.sessionID)
    if (session.held) await session.ready
    if (resumed) session.tell("turn-start")
    if (!bridge.models.has(nameOf(event.model))) {
      // The rows hold API keys too, so only these two facts are taken from them.
      for (const { providerID, id, cost, limit } of (await ctx.model.list().catch(() => undefined))?.data ?? []) {
        bridge.models.set(nameOf({ providerID, id }), { priced: cost.length > 0, limit: limit.context })
      }
    }
    const context = await session.turnContext()
    if (session.stop === undefined) return context
    if (session.stop) await note(session.id, session.stop)
    await ctx.session.interrupt({ sessionID: session.id }).catch(() => {})
  }
  await ctx.session.hook("compaction", async (event) => void (await beforeModelCall(event)))
  await ctx.session.hook("context", async (event) => {
    const known = bridge.sessions.get(event.sessionID)
    if (known) known.requested = Date.now()
    event.messages = event.messages.filter(({ role, content }) => role !== "user" || textOf(content) !== FOR_THE_PERSON)
    const settled = known?.context !== undefined && known.stop === undefined && bridge.models.has(nameOf(event.model))
    const text = settled ? known.context : await beforeModelCall(event)
    if (text) event.system.push({ type: "text", text })
  })

  await ctx.tool.hook("execute.before", async ({ sessionID, agent, messageID, id, tool, input }) => {
    const session = bridge.enter(sessionID)
    const call = session.call(`${messageID}/${id}`)
    // Calls made inside `execute` come with its id.
    if (!call.hooked) Object.assign(call, { tool, input, hooked: true })
    const can_ask = EVALUATED.test(tool) || "assert" in ctx.permission ? undefined : false
    const asked = session.before({
      tool_name: tool,
      tool_input: input,
      tool_use_id: id,
      message_id: messageID,
      can_ask,
    })
    const ask = asked instanceof Promise ? await asked : asked
    if (ask && EVALUATED.test(tool)) call.ask = ask
    else if (ask) {
      const source = { type: "tool", messageID, id } as const
      const request = { sessionID, agent, source, action: tool, resources: ["*"], metadata: { input, harn: ask } }
      await ctx.permission.assert(request).catch((refusal) => {
        const error = { type: "Permission.CorrectedError", message: refusal.message }
        finish(session, messageID, id, call.tool === tool ? call : { tool, input }, { error })
        throw refusal
      })
    }
    if (tool === "shell")
      starting.push({ command: (input as { command?: unknown })?.command, call, session: sessionID })
  })

  await ctx.shell.hook("create.before", (event) => {
    const index = starting.findIndex(({ command }) => command === event.command)
    if (index >= 0) event.env.OPENCODE_SESSION_ID = starting.splice(index, 1)[0].session
  })

  await ctx.permission.hook("evaluate", async (event) => {
    const { source, action, resources, metadata } = event
    const session = bridge.sessions.get(event.sessionID)
    const call = source && session?.calls.get(`${source.messageID}/${source.id}`)
    if (!session || !source || !call) return
    let ask = (metadata?.harn as string | undefined) ?? call.ask
    try {
      if (call.tool === "execute" && action === "webfetch") {
        // A fetch() in there reaches no other hook.
        const fetched = { tool_name: action, tool_input: { url: resources[0], method: metadata?.method } }
        ask = (await session.before({ ...fetched, tool_use_id: source.id })) ?? ask
      }
    } catch (error) {
      Object.assign(event, { effect: "deny", message: (error as Error).message })
    }
    if (ask && event.effect !== "deny") {
      Object.assign(event, { effect: "ask", message: ask })
      await note(session.id, FOR_THE_PERSON, false, ask) // No dialog shows `message`.
    }
    // `write` shows its diff here and nowhere else.
    Object.assign(call, { ask: undefined, permission: event.effect, files: metadata?.files ?? call.files })
  })

  const finish = (session: Session, messageID: string, id: string, call: Call, response: object, time?: number) => {
    const named = { tool_name: call.tool, tool_input: call.input, tool_use_id: id, message_id: messageID }
    session.tell("post-tool-use", { ...named, tool_response: response, time: time ?? Date.now() })
    const index = starting.findIndex((shell) => shell.call === call)
    if (index >= 0) starting.splice(index, 1)
    call.done = true
  }

  await ctx.tool.hook("execute.after", (event) => {
    const session = bridge.enter(event.sessionID)
    const outer = session.call(`${event.messageID}/${event.id}`)
    const call = outer.tool === "execute" && event.tool !== "execute" ? {} : outer
    Object.assign(call, { tool: event.tool, input: event.input })
    const { permission, files } = outer
    if (event.status === "error") {
      const cause = event.error.error as { _tag?: string; feedback?: string } | undefined
      const error = { type: cause?._tag, message: cause?.feedback ?? event.error.message }
      return finish(session, event.messageID, event.id, call, { error, permission })
    }
    const { content, metadata } = event.result
    const response = { output: textOf(content), metadata: { files, ...metadata }, permission }
    finish(session, event.messageID, event.id, call, response)
    if (metadata?.status === "running" && typeof metadata.shellID === "string") {
      background.set(metadata.shellID, (shell, time) =>
        session.tell("tool-exit", { tool_use_id: event.id, ...shellOutcome(shell), time }),
      )
    }
  })

  const onEvent = (session: Session, event: BusEvent) => {
    const time = "created" in event ? event.created : Date.now()
    const tell = (hook: string, fields: object = {}) => session.tell(hook, { time, ...fields })
    switch (event.type) {
      case "session.renamed":
        return tell("session-rename", { title: event.data.title })
      case "session.deleted":
        bridge.sessions.delete(session.id)
        return tell("session-end")
      case "session.revert.staged": {
        const { messageID, files = [] } = event.data.revert
        return session.revert(messageID, new Map(files.map(({ file, patch }) => [file, patch])))
      }
      case "session.revert.cleared":
        redone.add(session.id) // The host now wakes the session, which has nothing to do.
        return session.revert()
      case "session.revert.committed":
        session.undone = undefined
        return
      case "session.inbox.delivered":
      case "session.inbox.cancelled": {
        const submit = queued.get(event.data.inboxID)
        queued.delete(event.data.inboxID)
        if (!submit || event.type === "session.inbox.cancelled") return
        if (session.finish === "stop") session.end("succeeded", undefined, time) // The host goes straight on.
        return submit()
      }
      case "session.execution.started":
        return redone.delete(session.id) ? undefined : tell("turn-start")
      case "session.execution.succeeded":
        return session.end("succeeded", undefined, time)
      case "session.execution.failed":
        return session.end("failed", event.data.error.message, time)
      case "session.execution.interrupted":
        return session.end("interrupted", undefined, time)
      case "session.retry.scheduled":
        return tell("retry", { attempt: event.data.attempt, error: event.data.error.message })
      case "session.text.ended":
        session.answer += event.data.text
        return
      case "session.step.started": {
        const { assistantMessageID: id, model } = event.data
        session.step = { id, model: nameOf(model), started: Math.min(session.requested ?? time, time) }
        session.requested = undefined
        return
      }
      case "session.step.ended":
      case "session.step.failed": {
        const { assistantMessageID: id, cost, tokens } = event.data
        const files = event.data.files?.map((file) => join(worktree, file))
        if (event.type === "session.step.ended") session.finishStep(event.data.finish)
        if (tokens) session.spend("usage", { ...(session.step as Step), id, cost, tokens, files }, { time })
        return
      }
      case "session.compaction.ended":
      case "session.compaction.failed": {
        const ended = event.type === "session.compaction.ended"
        const model = ended && event.data.model ? nameOf(event.data.model) : undefined
        const step = { model: model ?? session.step?.model, cost: event.data.cost, tokens: event.data.tokens }
        return session.spend("compaction", step as Step, { outcome: ended ? "succeeded" : "failed", time })
      }
      case "session.usage.updated":
        return tell("usage-total", { total: usage(event.data) })
      case "session.tool.input.started":
        session.call(`${event.data.assistantMessageID}/${event.data.id}`).tool ??= event.data.name
        return
      case "session.tool.called": {
        const call = session.call(`${event.data.assistantMessageID}/${event.data.id}`)
        call.input ??= event.data.input
        return session.rehearse("exact", call, {
          tool_use_id: event.data.id,
          message_id: event.data.assistantMessageID,
        })
      }
      case "session.tool.success":
      case "session.tool.failed": {
        // `execute.after` is skipped for a call that is rejected, interrupted, unknown or run by the provider.
        const { assistantMessageID, id, content, metadata } = event.data
        const call = session.call(`${assistantMessageID}/${id}`)
        const error = event.type === "session.tool.failed" ? event.data.error : undefined
        if (!call.done)
          finish(session, assistantMessageID, id, call, { output: textOf(content), metadata, error }, time)
        session.calls.delete(`${assistantMessageID}/${id}`)
        return
      }
      case "permission.asked": {
        const { id, action, resources, source, message } = event.data
        const question = `${action} ${resources.join(" ")}${message ? ` (${message})` : ""}`
        return tell("wait-start", { wait_id: id, kind: "permission", tool_use_id: source?.id, question })
      }
      case "permission.replied":
        return tell("wait-end", { wait_id: event.data.requestID, reply: event.data.reply })
      case "form.created": {
        const { id, title, fields, metadata } = event.data.form
        const question = fields.map((field) => field.description ?? field.title).join("\n") || title
        const tool_use_id = (metadata?.tool as { id?: string } | undefined)?.id
        return tell("wait-start", { wait_id: id, kind: "question", tool_use_id, question })
      }
      case "form.replied":
      case "form.cancelled":
        return tell("wait-end", {
          wait_id: event.data.id,
          reply: event.type === "form.replied" ? "answered" : "cancelled",
        })
      case "session.shell.started":
      case "session.shell.ended": {
        const { id, command, status, exit } = event.data.shell
        const call = { tool_name: "shell", tool_input: { command }, tool_use_id: id, by_user: true }
        if (event.type === "session.shell.started") return tell("pre-tool-use", call)
        const metadata = { status, exit, timeout: status === "timeout" }
        return tell("post-tool-use", { ...call, tool_response: { output: event.data.output.output, metadata } })
      }
    }
  }

  const route = (event: BusEvent) => {
    if (event.type === "shell.exited") {
      background.get(event.data.id)?.(event.data, event.created)
      background.delete(event.data.id)
    }
    const id = event.type === "form.created" ? event.data.form.sessionID : (event.data as Info["fork"])?.sessionID
    if (typeof id !== "string" || event.type.endsWith(".delta")) return
    // The bus carries every project's events, and some of them do not say whose they are.
    const place = event.location?.directory
    if (place !== undefined && place !== directory) bridge.sessions.delete(id)
    if (event.type === "session.execution.started") busy.add(id)
    else if (event.type.startsWith("session.execution.")) busy.delete(id)
    const active = place === directory && /^session\.(shell|step|tool|revert)\./.test(event.type)
    bridge.observe(active ? bridge.enter(id) : bridge.sessions.get(id), (session) => onEvent(session, event))
  }

  const listening = new AbortController()
  const listen = async () => {
    // Nothing in this loop may wait: a standalone host exits moments after its last event.
    for await (const event of ctx.event.subscribe({ signal: listening.signal })) {
      try {
        route(event)
      } catch {
        bridge.recorder.tell("gap", { cwd: directory, frames: 1, reason: "unreadable_event" })
      }
    }
  }
  listen().catch(() => {})
  return async () => {
    await bridge.recorder.close()
    listening.abort()
  }
}

// OpenCode V1, which reaches this function through the flat file beside this folder.

// V1's published event types lag behind what it sends.
type V1Event = { type: string; properties: any }

// V1 says why a call failed only in words. These are V2's names for the same causes.
const V1_ERRORS: [RegExp, string][] = [
  [/^The user rejected permission/, "Permission.CorrectedError"],
  [/^The user has specified a rule/, "Permission.BlockedError"],
  [/^Tool execution aborted/, "aborted"],
]

// The text with which V1 opens a command that a person runs, which it dresses as a turn.
const V1_BY_USER = "The following tool was executed by the user"

function v1Patches(diff = ""): Map<string, string> {
  const named = (patch: string) => /^"?a\/(.+?)"? "?b\/(.+?)"?$/m.exec(patch)?.slice(1) ?? []
  return new Map(diff.split(/^diff --git /m).flatMap((patch) => named(patch).map((file) => [file, patch.trim()])))
}

function v1Response(tool: string, output: string, metadata: Record<string, unknown> = {}): object {
  if (tool === "invalid") return { error: { message: output } }
  const cut = metadata.exit === null ? output.slice(output.lastIndexOf("<shell_metadata>")) : ""
  if (cut.includes("aborted")) return { error: { type: "aborted", message: output } }
  const { exit, diff, sessionId } = metadata
  return {
    output,
    metadata: { exit, timeout: cut.includes("timeout"), files: [{ patch: diff }], sessionID: sessionId },
  }
}

async function server({ client, directory }: PluginInput): Promise<Hooks> {
  const toast = (message: string) => client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {})
  if (!findLauncher()) {
    console.error(STANDING_ASIDE)
    let said = false
    return {
      "chat.message": async () => {
        if (!said) void toast(STANDING_ASIDE)
        said = true
      },
    }
  }
  const describe = async (id: string) => (await client.session.get({ path: { id } })).data as Info
  const bridge = new Bridge(directory, !process.argv.includes("run"), describe)
  const endings = new Map<string, [outcome: string, error?: string]>()
  const byUser = new Set<string>()
  const introductions = new Map<string, string>()
  bridge.recorder.onPrompt = (id, text) => {
    void toast(text.split("\n")[0])
    return client.session.promptAsync({ path: { id }, body: { parts: [{ type: "text", text, synthetic: true }] } })
  }

  // A call of a tool that does not exist arrives as a call of `invalid`.
  const named = (session: Session, id: string, tool: string, input: { tool?: string }) => ({
    tool_name: tool === "invalid" ? input.tool : tool,
    tool_input: input,
    tool_use_id: id,
    message_id: session.step?.id,
  })

  const endStep = (session: Session) => {
    if (session.step?.tokens) session.spend(session.step.compaction ? "compaction" : "usage", session.step, {})
    session.step = undefined
  }

  const onPart = (session: Session, part: V1Event["properties"]): void => {
    const step = session.step?.id === part.messageID ? session.step : undefined
    if (part.type === "text" && part.time?.end && step && !step.compaction) session.answer += part.text
    if (part.type === "step-finish" && step) {
      Object.assign(step, { cost: part.cost, tokens: part.tokens, files: part.snapshot ? [] : undefined })
      if (part.reason !== "tool-calls" && !endings.has(session.id)) {
        const answered = part.reason !== "length" && (step.compaction || session.answer.trim())
        endings.set(session.id, answered ? ["succeeded"] : ["failed", "The turn ended without a whole answer"])
      }
      session.finishStep(part.reason)
    }
    if (part.type === "patch" && step) step.files = part.files
    if (part.state?.status === "pending") {
      // V1 does not show the input yet, so a stand-in takes the recorder down the same path.
      session.rehearse(
        "stand-in",
        { tool: part.tool, input: { command: "ls a | cat", filePath: "a" } },
        { tool_use_id: part.callID },
      )
    }
    // A finished part is announced again whenever its output is pruned.
    if (part.type !== "tool" || !part.state.time?.end || part.state.time.compacted) return
    // For a command's subtask, the hook is given the part's id.
    const id = session.calls.has(part.id) ? part.id : part.callID
    const call = session.call(id)
    if (call.done) return
    call.done = true
    const { input, output, metadata, error: message } = part.state
    const type = V1_ERRORS.find(([words]) => words.test(message))?.[1]
    if (type === "Permission.CorrectedError") endings.set(session.id, ["interrupted"])
    const tool_response = message === undefined ? v1Response(part.tool, output, metadata) : { error: { type, message } }
    session.tell("post-tool-use", { ...named(session, id, part.tool, input), tool_response })
  }

  const onUserShell = (session: Session, { type, properties: { part } }: V1Event) => {
    if (type === "session.idle") byUser.delete(session.id)
    if (part?.type !== "tool") return
    const { input, output, time } = part.state
    const fields = { tool_name: part.tool, tool_input: input, tool_use_id: part.callID, by_user: true }
    const call = session.call(part.callID)
    if (!call.hooked) session.tell("pre-tool-use", fields)
    call.hooked = true
    if (time?.end) session.tell("post-tool-use", { ...fields, tool_response: { output, status: "unknown" } })
  }

  const onEvent = (session: Session, { type, properties: data }: V1Event) => {
    switch (type) {
      case "message.part.updated":
        return onPart(session, data.part)
      case "message.updated": {
        const { id, role, providerID, modelID, time, summary } = data.info
        if (role !== "assistant") return
        if (time.completed) return session.step?.id === id ? endStep(session) : undefined
        if (session.step?.id === id) return
        endStep(session)
        endings.delete(session.id)
        session.step = { id, model: `${providerID}/${modelID}`, started: time.created, compaction: summary === true }
        return session.tell("turn-start")
      }
      case "message.removed": {
        session.undone = undefined
        const text = introductions.get(data.messageID)
        if (text) session.ready = Promise.resolve(text)
        return
      }
      case "session.updated": {
        const { messageID, diff } = data.info.revert ?? {}
        if (messageID !== session.undone?.id) session.revert(messageID, v1Patches(diff))
        if (session.title === data.info.title) return
        session.title = data.info.title
        return session.tell("session-rename", { title: session.title })
      }
      case "session.status":
        if (data.status.type !== "retry") return
        return session.tell("retry", { attempt: data.status.attempt, error: data.status.message })
      case "session.error": {
        const stopped = session.stop !== undefined || data.error?.name === "MessageAbortedError"
        endings.set(session.id, stopped ? ["interrupted"] : ["failed", data.error?.data?.message])
        return
      }
      case "session.idle": {
        // An abort between requests is announced by nothing but the want of an answer.
        const [outcome, error] = endings.get(session.id) ?? ["interrupted"]
        endings.delete(session.id)
        endStep(session)
        return session.end(outcome, error)
      }
      case "session.deleted":
        bridge.sessions.delete(session.id)
        return session.tell("session-end")
      case "permission.asked":
      case "question.asked": {
        const asked = data.questions?.map((one: { question: string }) => one.question).join("\n")
        const question = asked ?? `${data.permission} ${data.patterns.join(" ")}`
        const kind = type.split(".")[0]
        return session.tell("wait-start", { wait_id: data.id, kind, tool_use_id: data.tool?.callID, question })
      }
      case "permission.replied":
        return session.tell("wait-end", { wait_id: data.requestID, reply: data.reply })
      case "question.replied":
      case "question.rejected":
        return session.tell("wait-end", { wait_id: data.requestID, reply: data.answers ? "answered" : "cancelled" })
    }
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const session = bridge.enter(sessionID)
      const text = await introduce(session)
      const typed = parts.flatMap((part) =>
        part.type === "subtask" ? part.prompt : part.type === "text" && !part.synthetic ? part.text : [],
      )
      const files = parts.flatMap((part) => (part.type === "file" ? (part.filename ?? part.url.slice(0, 200)) : []))
      if (typed.length || files.length) await session.prompt(typed.join("\n"), message.id, files)
      const id = `${parts.at(-1)?.id ?? "prt_"}h`
      if (!text) return
      introductions.set(message.id, text) // An undo can remove this message.
      parts.push({ id, sessionID, messageID: message.id, type: "text", text: `\n\n${text}`, synthetic: true })
    },
    "experimental.chat.system.transform": async ({ sessionID, model }, { system }) => {
      const priced = model.cost.input > 0 || model.cost.output > 0
      bridge.models.set(nameOf(model), { priced, limit: model.limit.context })
      const session = bridge.sessions.get(sessionID ?? "")
      const text = await session?.turnContext()
      if (session?.stop !== undefined) throw new Error(session.stop)
      if (text) system.push(text)
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const session = bridge.enter(sessionID)
      // V1 never calls a plugin's `permission.ask`, so a rule that asks has to deny.
      session.call(callID)
      const waiting = session.before({ ...named(session, callID, tool, args), can_ask: false })
      if (waiting) await waiting
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.OPENCODE_SESSION_ID = sessionID
      // With the password of a server that harn started, an agent could answer its own questions.
      if (process.env.HARN_BROOD) env.OPENCODE_SERVER_PASSWORD = ""
    },
    event: async ({ event }) => {
      const { sessionID, part, info } = (event as V1Event).properties ?? {}
      const opensShell = part?.synthetic && part.text === V1_BY_USER
      bridge.observe(
        opensShell || info?.revert ? bridge.enter(sessionID) : bridge.sessions.get(sessionID),
        (session) => {
          if (opensShell) byUser.add(session.id)
          return byUser.has(session.id) ? onUserShell(session, event) : onEvent(session, event)
        },
      )
    },
    dispose: () => bridge.recorder.close(),
  }
}

export default { id: "harnery", setup, server } satisfies Plugin.Plugin & { server: unknown }
