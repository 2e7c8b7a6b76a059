"""Which of a client's words in the user's role are the person's own.

Only those are quoted in a checkpoint with the person's authority. Where a client leaves a doubt,
the words are kept in view without it.
"""

import re

from lowtide.core.vendor import Record
from lowtide.mirror.styles import Kind, Voice

_TAGS = (
    "system-reminder|bash-stdout|bash-stderr|local-command-stdout|local-command-stderr"
    "|local-command-caveat|task-notification|teammate-message|ide_selection|ide_opened_file"
    "|environment_context|user_instructions|user_shell_command|turn_aborted|subagent_notification"
    "|skill|file|goal_round|checkpoint|harness"
)
_OPENS = re.compile(rf"\s*<({_TAGS})[\s>]")
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
# The beginnings of blocks that clients write: summaries, attached files, output and nudges.
_WRITTEN = re.compile(
    r"\s*(?:<system-reminder>\s*)?(?:"
    r"This session is being continued from|The conversation history before this point"
    r"|The following is a summary of a branch|This is an automatically generated checkpoint"
    r"|Another language model started to solve|<compacted-summary>"
    r"|What did we do so far\?$|Continue if you have next steps, or stop"
    r"|Called the \w+ tool with|Result of calling the \w+ tool|Base directory for this skill:"
    r"|The following tool was executed by the user|Ran `[^\n]*`\n|\[Request interrupted by user"
    r"|\w+ hook feedback:|Attached \w+(?:\(s\))? from tool result)"
)
_INSTRUCTIONS = re.compile(r"\b(?:AGENTS|CLAUDE)\.md\b|<environment_context>|[Pp]lan mode")
# Nudges and news, which would mislead if every checkpoint repeated them.
_PASSING = re.compile(r"n't (?:heard from|been used)|was modified|changed on disk|diagnostics>")
_PRUNED = re.compile(r"tool result middle pruned|\[Old tool result content cleared\]")
_TYPED = "The user sent a new message while you were working:\n"
_AFTER_TYPED = re.compile(r"\n\n(?:This is how Claude Code|IMPORTANT:)[^\n]*\Z")
_DSH_REPORT = re.compile(r"(?i)(?:background )?(?:subagent|agent|job) [\w\"-]{6,} ")


class Common(Voice):
    """What the clients have in common, and all that is known of any other."""

    attached: Kind = "note"

    def system(self, text: str) -> Kind:
        return "reminder" if _PASSING.search(text, 0, 300) else "setup"

    def heard(self, message: Record, texts: list[str], index: int) -> tuple[Kind, str]:
        text = texts[index]
        attached = index > 0 and texts[index - 1].startswith("Called the ")
        if attached or _WRITTEN.match(text):
            return "note", text
        if text.startswith("# AGENTS.md instructions"):
            return "setup", text
        if words := _outside_tags(text):
            return "user", words
        return "setup" if _INSTRUCTIONS.search(text, 0, 600) else "reminder", text

    def pruned(self, result: str) -> bool:
        return bool(_PRUNED.search(result))


class ClaudeCode(Common):
    def heard(self, message: Record, texts: list[str], index: int) -> tuple[Kind, str]:
        if typed := _typed_in(texts[index].strip()):
            return "user", typed
        return super().heard(message, texts, index)

    def interjection(self, result: str) -> str:
        if not result.rstrip().endswith(_REMINDER_END):
            return ""
        found = map(_typed_in, result.split(_REMINDER)[1:])
        return "\n".join(filter(None, found))


class Codex(Common):
    """Codex labels each block, unless it is given a provider of the user's own."""

    def heard(self, message: Record, texts: list[str], index: int) -> tuple[Kind, str]:
        labels = message.get("internal_chat_message_metadata_passthrough") or {}
        kinds = labels.get("content_item_kinds") or ()
        if len(kinds) != len(texts):
            return super().heard(message, texts, index)
        if kinds[index].startswith("user."):
            return "user", texts[index]
        lasting = kinds[index].endswith(("instructions", "environment_context"))
        return "setup" if lasting else "reminder", texts[index]


class Dsh(Common):
    """The person's words are the first block of a turn. DSH does not tag its own."""

    def heard(self, message: Record, texts: list[str], index: int) -> tuple[Kind, str]:
        text = texts[index]
        if text.startswith("Current runtime context."):
            return "setup", text
        kind, words = super().heard(message, texts, index)
        if kind != "user":
            return kind, words
        if any(map(_DSH_REPORT.match, texts[: index + 1])):
            return "note", text
        # After a tool result it may be the person steering, or an agent.
        return ("setup", text) if any(texts[:index]) else ("user", words)


def _outside_tags(text: str) -> str:
    """Up to the last closing tag is the client's, so that a file in there cannot end it early."""
    while opened := _OPENS.match(text):
        _, closed, rest = text.rpartition(f"</{opened[1]}>")
        if not closed:
            break
        text = rest.lstrip()
    if text.rstrip().endswith(_REMINDER_END):
        text = text.partition(_REMINDER)[0].rstrip()
    return text if text.strip() else ""


def _typed_in(notice: str) -> str:
    body = notice.removeprefix(_REMINDER).strip().removesuffix(_REMINDER_END).strip()
    return _AFTER_TYPED.sub("", body.removeprefix(_TYPED)) if body.startswith(_TYPED) else ""
