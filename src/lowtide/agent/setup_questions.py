"""The steps of `first_run.py` as a series of questions. Backing out of one returns to the first."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from msgspec import structs

from lowtide.agent import first_run
from lowtide.agent.first_run import Candidate
from lowtide.agent.options import Options
from lowtide.config.presets import PRESETS, Api
from lowtide.core.errors import LowtideError, ModelError
from lowtide.plugins import Choice, Question
from lowtide.plugins.commands import Questioner

_OTHER = ""  # the value of a choice that leads to a question of its own
_APIS = [
    Choice("openai-compatible", "OpenAI Chat Completions", "most servers and gateways"),
    Choice("anthropic", "Anthropic Messages"),
    Choice("openai-responses", "OpenAI Responses"),
]


class _BackedOut(Exception):
    pass


class SetupQuestions:
    def __init__(self, options: Options, ask: Questioner, tell: Callable[[str], None]) -> None:
        self._options, self._settings = options, options.settings()
        self._ask, self._tell = ask, tell

    async def lead(self) -> str | None:
        """Return the id of the model that is saved, or None if the user leaves."""
        while (host := await self._ask(self._hosts())) is not None:
            with suppress(_BackedOut):
                preset = PRESETS.get(host)
                candidate = Candidate(preset=preset) if preset else await self._server()
                candidate = await self._working(await self._with_key(candidate))
                model_id, path = first_run.save(candidate, self._options)
                self._tell(f"Saved as the default model in {path}, which only you can read.")
                return model_id
        return None

    def _hosts(self) -> Question:
        choices = []
        for preset in PRESETS.values():
            variable = preset.key_variable
            keyed = f"{variable} is set" if self._is_set(variable) else ""
            choices.append(
                Choice(preset.id, preset.title, keyed if variable else "on this machine")
            )
        choices.append(Choice(_OTHER, "Another server", "llama.cpp, vLLM, LiteLLM, any gateway"))
        return Question("Where does your model run?", choices, code="setup-host")

    async def _server(self) -> Candidate:
        url = await self._text("What is its address? For example, http://localhost:8080/v1")
        api = await self._answer(Question("Which API does it speak?", _APIS))
        return Candidate(base_url=url if "://" in url else f"http://{url}", provider=cast(Api, api))

    async def _with_key(self, candidate: Candidate) -> Candidate:
        preset, keyless = candidate.preset, structs.replace(candidate, key="", key_variable="")
        if preset and preset.local:
            return keyless
        usual = preset.key_variable if preset else None
        choices = [
            *([Choice("usual", f"Use {usual}")] if self._is_set(usual) else []),
            Choice("paste", "Paste a key", "kept in the settings, for your eyes only"),
            Choice("variable", "Name a variable that holds it"),
            *([] if preset else [Choice("none", "It needs no key")]),
        ]
        match await self._answer(Question("How do you give the key?", choices)):
            case "paste":
                return structs.replace(keyless, key=await self._text("The key:", secret=True))
            case "variable":
                return structs.replace(keyless, key_variable=await self._variable())
        return keyless

    async def _variable(self) -> str:
        while not self._is_set(name := (await self._text("Which variable?")).strip("${}")):
            # Not by name: it may be the key itself.
            self._tell("No such variable is set. Export it before you start lowtide, or go back.")
        return name

    async def _working(self, candidate: Candidate) -> Candidate:
        """Go on until a request succeeds, or the user wants it saved as it is."""
        while True:
            try:
                if not candidate.name:
                    candidate = structs.replace(candidate, name=await self._name(candidate))
                self._tell(f"Trying {candidate.name} with one small request…")
                model = await first_run.tried(candidate, self._settings)
            except LowtideError as error:
                if error.code == "no-window":
                    candidate = structs.replace(candidate, window=await self._window())
                    continue
                self._tell(str(error))
                match await self._answer(_remedies(candidate)):
                    case "key":
                        candidate = await self._with_key(candidate)
                    case "model":
                        candidate = structs.replace(candidate, name="", window=None)
                    case "host":
                        raise _BackedOut from None
                    case "save":
                        return candidate
            else:
                self._tell(
                    f"It answers, and has a window of {model.config.context_window:,} tokens."
                )
                return candidate

    async def _name(self, candidate: Candidate) -> str:
        usual = candidate.preset.model if candidate.preset else None
        self._tell("Asking the server for its models…")
        try:
            names = await first_run.model_names(candidate, self._settings)
        except ModelError as error:
            if error.fault in ("auth", "network"):
                raise
            names = []  # not every server lists them
        choices = [Choice(usual, usual, "a good start")] if usual else []
        choices += [Choice(name, name) for name in names if name != usual]
        question = Question("Which model?", [*choices, Choice(_OTHER, "Another model")])
        chosen = await self._answer(question) if choices else _OTHER
        return chosen or await self._text("What does the server call the model?")

    async def _window(self) -> int:
        title = "It answers, but does not tell its context window. How many tokens is it?"
        while not (size := re.fullmatch(r"(?i)(\d[\d,_]{0,10}) ?(k?)", await self._text(title))):
            self._tell("Write a number, such as 32768 or 128k.")
        number = int(re.sub("[,_]", "", size[1]))
        return number * 1_000 if size[2] else number

    async def _text(self, title: str, *, secret: bool = False) -> str:
        while not (text := (await self._answer(Question(title, secret=secret))).strip()):
            pass
        return text

    async def _answer(self, question: Question) -> str:
        if (answer := await self._ask(question)) is None:
            raise _BackedOut
        return answer

    def _is_set(self, variable: str | None) -> bool:
        return bool(variable and self._settings.environment.get(variable))


def _remedies(candidate: Candidate) -> Question:
    local = candidate.preset and candidate.preset.local
    choices = [
        Choice("again", "Try again"),
        *([] if local else [Choice("key", "Give another key")]),
        *([Choice("model", "Choose another model")] if candidate.name else []),
        Choice("host", "Choose another provider or address"),
        *([Choice("save", "Save it all the same")] if candidate.name else []),
    ]
    return Question("What now?", choices)
