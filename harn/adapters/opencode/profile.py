"""What OpenCode is, and what each generation of it lets harn do."""

from harn.adapters.profile import Profile, Support

_MATRIX: dict[str, tuple[Support, Support]] = {
    # capability: (V2, V1)
    "sessions": ("native", "native"),
    "turns": ("native", "native"),
    "tool_calls": ("native", "native"),
    "subagents": ("native", "native"),
    "waits": ("native", "native"),
    "usage": ("native", "native"),
    "title_cost": ("emulated", "unsupported"),  # V2 shows it only in a running total.
    "compaction": ("native", "native"),
    "changed_files": ("native", "native"),
    "user_shells": ("native", "emulated"),  # V1 gives no exit code.
    "mcp_tools": ("native", "native"),
    "deny": ("native", "native"),
    "ask": ("native", "unsupported"),  # V1 never calls a plugin's `permission.ask`.
    "claims": ("emulated", "emulated"),
    "context": ("native", "native"),
    "stop_check": ("emulated", "emulated"),
    "stop_enforce": ("emulated", "emulated"),
    "budgets": ("emulated", "emulated"),
    "shell_identity": ("native", "emulated"),
    "headless_run": ("native", "native"),
    "run_limits": ("emulated", "emulated"),
    "read_only": ("native", "native"),
    "sealed": ("emulated", "emulated"),
    "schema": ("emulated", "emulated"),
    "resume": ("native", "native"),
    "fork": ("native", "native"),
    "session_control": ("native", "unsupported"),
    "import": ("native", "unsupported"),
}

PROFILE = Profile(
    id="opencode",
    name="OpenCode",
    binary="opencode",
    install_hint="npm install -g @opencode/cli",
    login_hint="opencode auth login",
    api_key_variables=(
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "OPENROUTER_API_KEY",
        "OPENCODE_API_KEY",
    ),
    model_family="any provider",
    model_syntax="provider/model#variant",
    tools=(
        *("shell", "read", "write", "edit", "patch", "glob", "grep"),
        *("question", "skill", "subagent", "webfetch", "websearch", "execute"),
    ),
    session_variable="OPENCODE_SESSION_ID",
    protected=(".opencode/plugins/harnery", ".opencode/plugins/harnery-v1.ts"),
    capabilities={
        generation: {name: row[column] for name, row in _MATRIX.items()}
        for column, generation in enumerate(("V2", "V1"))
    },
)
