"""What a provider's error means. Codes are unreliable, so the wording decides where it can."""

import re
import time
from collections.abc import Mapping
from typing import Any

from lowtide.core.errors import Fault, ModelError
from lowtide.core.text import clean
from lowtide.models.wire import MOST_TOKENS, decode

# The first match wins. Rate limits and quotas speak of tokens too, and to take one for an
# overflow would cost the user a lossy compaction, so they come first.
_WORDINGS: tuple[tuple[Fault, str], ...] = (
    (
        "quota",
        r"insufficient.(balance|credit|funds)|credit balance|more credits|arrearage|free allocated"
        r"|per.?day|daily.{0,30}(limit|quota)|(monthly|weekly|spending|usage) limit"
        r"|余额不足|欠费|额度(不足|已用|用尽)|(每日|今日|当日).{0,12}(上限|限额|额度|用完)",
    ),
    (
        "rate_limit",
        r"rate.?limit|too many requests|per.?min|\b[tr]pm\b|throttl|please wait before"
        r"|retry in \d|allocated quota exceeded|resource has been exhausted"
        r"|限流|频率|频繁|每分钟|并发",
    ),
    ("quota", r"quota|billing|配额|额度"),
    (
        "overflow",
        r"context.(length|window|size|limit)|maximum (prompt|allowed|input) length"
        r"|(prompt|input|request|messages?) (is |was |are )?too long|prompt exceeds max"
        r"|input (tokens?|length|token count).{0,40}exceed|range of input length"
        r"|exceeded model token limit|token count of \d+ exceeds|max_model_len"
        r"|reduce the length of the (messages|prompt)|tokens.{0,30}exceeds? max message tokens"
        r"|上下文.{0,20}(超|过长|限制|上限)|超.{0,20}(上下文|最大长度|长度限制|最大.{0,4}token)"
        r"|(输入|提示词?|prompt|消息|内容).{0,12}(过长|太长|超长|长度超)",
    ),
    (
        "too_large",
        r"(request|entity|payload|body|image|image_file).too.large|image exceeds \d+ ?mb"
        r"|请求体.{0,6}(过大|太大)",
    ),
    (
        "auth",
        r"authentication.error|permission.error|(invalid|incorrect).{1,3}api.?key"
        r"|api key not valid|无效的令牌",
    ),
)
_TOO_MANY_IMAGES = r"image.{0,40}(dimension|pixel|resolution)|many.image|too many images"
# Causes that a shorter request would not remove. A bare "invalid request" names none.
_OTHER_CAUSES = (
    r"duplicate|unique|tool_?(use|result|call|choice)|tool call|function.?call|\btools\b|schema"
    r"|image|signature|reasoning|thinking|cache_control|max_(output_|completion_)?tokens"
    r"|temperature|stream_options|(unknown|unrecogni[sz]ed|unsupported|unexpected) \w+"
    r"|not (support|permitted)|model.{0,60}(not.found|not exist|invalid)|supported api model"
    r"|invalid.model|policy|content.filter|inspection|inappropriate|residency|\broles?\b"
    r"|敏感|违规|不安全|不支持|不存在|图片"
)
_STATUSES: dict[int, Fault] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "invalid",
    405: "invalid",
    408: "server",
    409: "server",
    413: "too_large",
    429: "rate_limit",
}
_LABELS = ("code", "type", "status", "metadata", "details")
_WINDOWS = (
    r"maximum (?:context|prompt) length (?:is|of) (\d+)",
    r"(?:context size|context length|allowed length|tokens allowed) \(?(\d+)",
    r"(?:configured limit of|token limit:|exceeds the limit of) (\d+)",
    r"\d(?: tokens)? > (\d+)",
    r"input length should be \[1, ?(\d+)",
    r"(?:上下文|最大)长度\D{0,6}(\d{4,})",
)
# No pattern reads vLLM's "at least M", which is the window plus one and not a measurement.
_PROMPTS = (
    r"(\d+) in (?:the|your) (?:messages|prompt)",
    r"(?:resulted in|prompt contains|request has|too long:|context limit:) (\d+)",
    r"(?:request|input|input length|token count) \((\d+)",
)


class Refusal(ModelError):
    """An error in the server's own words."""

    should_retry: bool | None = None  # if the server says
    may_be_throttle = False  # a quota's code, which some hosts give to a limit per minute
    needs_fewer_images = False


def refusal(status: int | None, body: bytes, headers: Mapping[str, str]) -> Refusal:
    """The error that an HTTP response other than 200 stands for, or an `error` event."""
    try:
        said = decode(body)
    except (ValueError, RecursionError):
        said = re.sub(r"<[^<>]*>", " ", body.decode(errors="replace"))
    error = reported(said, status)
    if (asked := _retry_after(headers)) is not None:
        error.retry_after = asked
    error.should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    return error


def reported(said: Any, status: int | None = None) -> Refusal:
    """The error in a parsed body. With no `status`, it came inside a 200."""
    if isinstance(said, list) and said:
        said = said[0]
    if isinstance(said, dict):
        said = said.get("error") or said
    fields = said if isinstance(said, dict) else {"message": said}
    message = clean(str(fields.get("message") or fields.get("detail") or said or ""))[:4000]
    # Links are left out: a rate limit may well point to a billing page.
    labels = (str(fields.get(key) or "")[:4000] for key in _LABELS)
    whole = " ".join([message, *labels]).lower()
    text = re.sub(r"https?://\S+", "", whole)
    if status is None and re.fullmatch(r"[45]\d\d", code := str(fields.get("code"))):
        status = int(code)
    error = Refusal(message.strip(), _fault(status, text), status=status)
    if error.fault == "quota" and status == 429 and not re.search(_WORDINGS[0][1], text):
        error.may_be_throttle = True
        if "#token-limit" in whole:  # DashScope's link, which a gateway passes on
            error.fault = error.code = "rate_limit"
    elif error.fault == "rate_limit":
        wait = re.search(r"(?:retry|try again) in (\d{1,6}(?:\.\d{1,9})?) ?s", text)
        error.retry_after = float(wait[1]) if wait else None
    elif error.fault == "invalid":
        error.needs_fewer_images = bool(re.search(_TOO_MANY_IMAGES, text))
    elif error.fault == "overflow":
        text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
        error.window = _figure(_WINDOWS, text)
        error.prompt_tokens = _figure(_PROMPTS, text) or _openrouter_prompt(text)
    return error


def _fault(status: int | None, text: str) -> Fault:
    if status in (401, 402):
        return _STATUSES[status]
    worded = next((fault for fault, wording in _WORDINGS if re.search(wording, text)), None)
    if status == 429:
        return "quota" if worded == "quota" else "rate_limit"
    if worded:
        return worded
    if status is None:
        refused = bool(re.search("invalid|policy|image|residency", text))
    elif status in _STATUSES:
        return _STATUSES[status]
    else:
        refused = status < 500
    if not refused:
        return "server"
    redirected = status is not None and status < 400
    return "invalid" if redirected or re.search(_OTHER_CAUSES, text) else "bad_request"


def _figure(patterns: tuple[str, ...], text: str) -> int | None:
    figures = (int(found[1]) for each in patterns if (found := re.search(each, text)))
    return next((figure for figure in figures if figure < MOST_TOKENS), None)


def _openrouter_prompt(text: str) -> int | None:
    return sum(map(int, re.findall(r"\b(\d{1,9}) of \w+ input", text))) or None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError, OverflowError):
        return None
