// Holds --max-steps inside the host, since harn hears of a request only after it has left. A run that has
// the limit loads this into its own server, so every request there is that run's.
let left = Number(process.env.HARN_MAX_STEPS) || Infinity
const retrying = new Set() // Sessions whose next request repeats a step.

async function admit(id, interrupt) {
  if (retrying.delete(id) || left-- > 0) return
  await interrupt().catch(() => {})
  throw new Error("The run reached its limit of steps")
}

export default {
  id: "harn-step-limit",
  // OpenCode V2.
  async setup({ session }) {
    for (const hook of ["context", "compaction"]) {
      await session.hook(hook, ({ sessionID }) => admit(sessionID, () => session.interrupt({ sessionID })))
    }
    await session.hook("retry", ({ sessionID, decision }) => void (decision.retry && retrying.add(sessionID)))
  },
  // OpenCode V1.
  server: async ({ client }) => ({
    "experimental.chat.system.transform": ({ sessionID: id }) =>
      admit(id, () => client.session.abort({ path: { id } })),
    event: async ({ event: { properties } }) => {
      if (properties?.status?.type === "retry") retrying.add(properties.sessionID)
    },
    // An OpenCode that the agent starts is not this run.
    "shell.env": async (_, { env }) => {
      env.HARN_MAX_STEPS = ""
    },
  }),
}
