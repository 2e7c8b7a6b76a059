"""The rows that ship with lowtide.

A target is `module:Class` for a row that is only settings, or a module for a plugin, which has
`setup(host, settings)` and may have a class `Settings`. Plugins are set up in this order.
"""

from msgspec import Struct


class Builtin(Struct, frozen=True):
    target: str
    names: tuple[str, ...] = ()  # DSH's package names, without their scope


_CONTEXT = "lowtide.context.settings"
BUILTINS = {
    "token-meter": Builtin(f"{_CONTEXT}:TokenMeter", ("dsh-token-meter",)),
    "spill-policy": Builtin(f"{_CONTEXT}:SpillPolicy", ("dsh-spill-policy",)),
    "spill-local": Builtin("lowtide.config.sections:SpillLocal", ("dsh-spill-local",)),
    "compaction-micro": Builtin(f"{_CONTEXT}:Micro", ("dsh-compaction-micro",)),
    "tool-result-pruner": Builtin(f"{_CONTEXT}:Pruner", ("dsh-compaction-tool-result-pruner",)),
    "compaction-basic": Builtin(f"{_CONTEXT}:Compaction", ("dsh-compaction-basic",)),
    "command-compact": Builtin(f"{_CONTEXT}:CompactCommand", ("dsh-command-compact",)),
    "context-planner": Builtin(f"{_CONTEXT}:Planner"),
    "ui-stats": Builtin("lowtide.config.sections:StatsView", ("dsh-experimental-client-ui-stats",)),
    "ui-terminal": Builtin("lowtide.config.sections:TerminalView"),
    "permissions": Builtin("lowtide.config.grants:Grants"),
    "masking": Builtin("lowtide.tools.masking"),
    "tool-bash": Builtin("lowtide.tools.bash", ("dsh-tool-bash",)),
    "tool-read": Builtin("lowtide.tools.read"),
    "tool-write": Builtin("lowtide.tools.write"),
    "tool-edit": Builtin("lowtide.tools.edit"),
    "tool-glob": Builtin("lowtide.tools.glob"),
    "tool-grep": Builtin("lowtide.tools.grep"),
    "tool-recall": Builtin("lowtide.tools.recall"),
    "tool-web-fetch": Builtin("lowtide.tools.web_fetch"),
    "tool-web-search": Builtin("lowtide.tools.web_search"),
    "tool-todo": Builtin("lowtide.tools.todo"),
    "tool-subagent": Builtin("lowtide.agent.subagents"),
    "plan-mode": Builtin("lowtide.agent.plan_mode"),
    "goals": Builtin("lowtide.agent.goals"),
    "prompt-commands": Builtin("lowtide.agent.prompt_commands"),
    "git-note": Builtin("lowtide.agent.git_note"),
    "undo": Builtin("lowtide.tools.undo"),
    "instructions": Builtin("lowtide.tools.instructions"),
    "skills": Builtin("lowtide.tools.skills"),
    "mcp": Builtin("lowtide.tools.mcp"),
}

# The built-in tools whose results can be had again by repeating the call.
READ_ONLY_TOOLS = ("read", "glob", "grep", "web_fetch", "web_search", "recall")
