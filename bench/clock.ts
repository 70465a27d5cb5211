// Copied in under two names, so that one clock loads before the plugin under test and one after it.
// A third copy, in the middle, stands for a tool that starts a process for each hook.
import { spawnSync } from "node:child_process"
import { appendFileSync } from "node:fs"

const ROLE = "__ROLE__"
const shared = (globalThis.harnClock ??= { started: 0, spent: 0 })

function tick(hook, call) {
  if (ROLE === "a-start") shared.started = performance.now()
  else if (ROLE === "z-stop") {
    shared.spent += performance.now() - shared.started
    if (hook !== "post-tool-use") return
    appendFileSync(`${process.env.HOME}/clock.txt`, `${shared.spent}\n`)
    shared.spent = 0
  } else if (call) {
    const input = JSON.stringify({ cwd: process.cwd(), ...call })
    if (spawnSync("agent-hook", [hook, "--adapter", "opencode"], { input }).status !== 0) process.exit(1)
  }
}

const call = (session_id, tool_use_id, tool_name, tool_input) => ({ session_id, tool_use_id, tool_name, tool_input })

export default {
  id: `clock-${ROLE}`,
  async setup(ctx) {
    if (!ctx.tool) return
    await ctx.session.hook("context", () => tick("context"))
    await ctx.tool.hook("execute.before", (e) => tick("pre-tool-use", call(e.sessionID, e.id, e.tool, e.input)))
    await ctx.shell.hook("create.before", () => tick("shell"))
    await ctx.permission.hook("evaluate", () => tick("permission"))
    await ctx.tool.hook("execute.after", (e) => tick("post-tool-use", call(e.sessionID, e.id, e.tool, e.input)))
  },
  server: async () => ({
    "experimental.chat.system.transform": async () => tick("context"),
    "tool.execute.before": async (e, { args }) => tick("pre-tool-use", call(e.sessionID, e.callID, e.tool, args)),
    "shell.env": async () => tick("shell"),
    "tool.execute.after": async (e) => tick("post-tool-use", call(e.sessionID, e.callID, e.tool, e.args)),
  }),
}
