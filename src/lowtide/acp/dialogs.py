"""Putting approvals and questions to the editor's user."""

from collections.abc import Sequence
from contextlib import suppress
from secrets import token_hex
from typing import Any

from acp import Client, RequestError, schema

from lowtide.plugins import Choice, Question
from lowtide.plugins.permissions import Answer, Approval, Denial

_BUTTONS = 12  # the most choices that are offered without a form
_WHY = Question("Why not? The model gets this as your message.")


class Dialogs:
    """`forms` says that the editor can show one. Without, buttons are all that there is."""

    def __init__(self, client: Client, session: str, *, forms: bool) -> None:
        self._client, self._session, self._forms = client, session, forms

    async def approve(self, approval: Approval, call: schema.ToolCallUpdate) -> Answer:
        """A `Denial` has no reason if the user has one to give and has not been able to."""
        options = [
            _option("once", "Allow once", "allow_once"),
            _option("session", f"Allow for this session: {approval.scope}", "allow_always"),
            _option("deny", "No", "reject_once"),
            _option("explain", "No, and say why", "reject_once"),
        ]
        if "always" in approval.choices:
            options.insert(2, _option("always", f"Always allow: {approval.always}", "allow_always"))
        chosen = await self._pressed(call, options)
        if chosen == "explain":
            return Denial(await self.question(_WHY) or "")
        return next((each for each in approval.choices if each == chosen), "deny")

    async def question(self, question: Question) -> str | None:
        if self._forms:
            answer = await self._filled_in(question)
        elif question.choices:
            call = schema.ToolCallUpdate(tool_call_id=token_hex(8), title=question.title)
            buttons = [_button(choice) for choice in question.choices[:_BUTTONS]]
            answer = await self._pressed(call, [*buttons, _option("", "Cancel", "reject_once")])
        else:
            return None
        offered = not question.choices or answer in [choice.value for choice in question.choices]
        return answer if offered else None

    async def _pressed(
        self, call: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]
    ) -> str | None:
        with suppress(RequestError, ConnectionError):
            answer = await self._client.request_permission(self._session, call, list(options))
            if isinstance(answer.outcome, schema.AllowedOutcome):
                return answer.outcome.option_id
        return None

    async def _filled_in(self, question: Question) -> str | None:
        choices = [
            schema.EnumOption(const=each.value, title=each.label, description=each.detail or None)
            for each in question.choices
        ]
        field = schema.ElicitationStringPropertySchema(
            type="string", one_of=choices or None, default=question.text or None
        )
        form = schema.ElicitationFormSessionMode(
            session_id=self._session,
            requested_schema=schema.ElicitationSchema(
                properties={"answer": field}, required=["answer"]
            ),
        )
        with suppress(RequestError, ConnectionError):
            match await self._client.create_elicitation(question.title, form):
                case schema.AcceptElicitationResponse(content={"answer": str(answer)}):
                    return answer
        return None


def _option(value: str, name: str, kind: Any) -> schema.PermissionOption:
    return schema.PermissionOption(option_id=value, name=name, kind=kind)


def _button(choice: Choice) -> schema.PermissionOption:
    return _option(choice.value, f"{choice.label}  {choice.detail}".rstrip(), "allow_once")
