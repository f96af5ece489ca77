"""What an endpoint's error means for the work: give up, try again, or stop."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from onrecord.domain.calls import Cause, Outcome
from onrecord.providers.wire.parts import string

OUTCOMES: dict[Cause, Outcome] = {
    **dict.fromkeys(["bad_request", "unknown_model", "refused", "empty"], "failed"),
    **dict.fromkeys(["rate_limit", "server_error", "timeout"], "transient"),
    **dict.fromkeys(["unreachable", "bad_response", "cut_stream"], "transient"),
    **dict.fromkeys(["bad_key", "quota", "unavailable"], "blocked"),
}

# Codes come first; words are matched only where a vendor gives no code. "You exceeded your current quota"
# is left out on purpose: Gemini says it of a limit that lifts within the minute.
_QUOTA_CODE = re.compile(r"insufficient_quota|billing_|credit_balance|spend_limit|usage_limit|budget_exceeded")
_QUOTA_WORDS = re.compile(r"credit balance is too low|reached your specified (workspace )?api usage limits")
_REFUSAL_CODE = re.compile(r"content_filter|policy_violation|bio_policy|moderation_blocked|responsibleaipolicy")
_REFUSAL_WORDS = re.compile(r"(input|prompt|content) was flagged|requires moderation|content filtering policy")
_BAD_KEY_WORDS = re.compile(r"api key (not valid|expired)|pass a valid api key|incorrect api key")
_NO_MODEL_CODE = re.compile(r"model_not_found|model_decommissioned|deploymentnotfound|invalid_model")
_NO_MODEL_WORDS = re.compile(
    r"^model: |\bmodels?\b.{0,200}(not found|not exist|deprecated|retired|no longer available|end of its life)"
)
_NO_SUCH_ID_WORDS = re.compile(r"provided model identifier is invalid")
_NO_ACCESS_WORDS = re.compile(r"model_access_denied|(not|n't) (have access to|allowed to access) (the |this )?model")

# An error inside a 200 has no status of its own, so its code stands in for one.
_IMPLIED_STATUS = {
    r"\b429\b|rate_limit|throttling|resource_exhausted": 429,
    r"\b402\b": 402,
    r"\b40[13]\b|authentication_error|permission_error|invalid_api_key": 401,
    r"\b408\b|timeout": 408,
    r"\b404\b|not_found": 404,
    r"\b(400|413|422)\b|invalid_|context_length|validationexception": 400,
    r"\bimage_|_image\b|_image_|data_residency": 400,
}
# AWS gives these the status of a bad request, and documents that they may pass.
_AWS_STATUS = {"ServiceQuotaExceededException": 429, "ModelErrorException": 500, "ModelStreamErrorException": 500}
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d{1,9}(?:\.\d{1,9})?)s"')  # Google's, in the body


def classify(status: int, body: Any, raw: str, headers: Mapping[str, str]) -> tuple[Cause, str]:
    """Gives the cause, and the provider's own words. `body` is None where `raw` is not JSON."""
    if 300 <= status < 400:
        return "bad_request", f"HTTP {status}: redirects are not followed. Set base_url to the final address."
    codes, message = _error_in(body)
    if 200 <= status < 300:
        status = next((implied for code, implied in _IMPLIED_STATUS.items() if re.search(code, codes)), 500)
        message = message or f"The endpoint reported an error: {raw[:300]}"
    aws_type = headers.get("x-amzn-errortype", "").partition(":")[0].rpartition("#")[2][:100]
    cause = _cause(_AWS_STATUS.get(aws_type, status), codes, (message or "").lower())
    message = message or f"HTTP {status}: {' '.join(raw[:300].split()) or 'no reason given'}"
    return _as_advised(cause, headers.get("x-should-retry")), f"{aws_type}: {message}" if aws_type else message


def _as_advised(cause: Cause, should_retry: str | None) -> Cause:
    """Obeys the header by which OpenAI and Anthropic overrule a status."""
    if should_retry == "false" and OUTCOMES[cause] == "transient":
        return "quota" if cause == "rate_limit" else "bad_request"
    return "server_error" if should_retry == "true" and OUTCOMES[cause] == "failed" else cause


def _cause(status: int, codes: str, words: str) -> Cause:
    if status == 402 or _QUOTA_CODE.search(codes) or _QUOTA_WORDS.search(words):
        return "quota"
    if _REFUSAL_CODE.search(codes) or (status in (400, 403) and _REFUSAL_WORDS.search(words)):
        return "refused"
    if status in (401, 403) and (_NO_MODEL_CODE.search(codes) or _NO_ACCESS_WORDS.search(f"{codes} {words}")):
        return "unknown_model"  # the key is good, but not for this model
    if status in (401, 403) or (status == 400 and _BAD_KEY_WORDS.search(words)):
        return "bad_key"
    if status == 429:
        return "rate_limit"
    if status in (408, 504):
        return "timeout"
    if status == 407:
        return "unreachable"
    if status == 409 or not 400 <= status < 500:
        return "server_error"
    if _NO_SUCH_ID_WORDS.search(words):
        return "unknown_model"
    if _NO_MODEL_CODE.search(codes) or (status in (404, 410) and _NO_MODEL_WORDS.search(words)):
        return "unknown_model"
    return "bad_request"


def _error_in(body: Any) -> tuple[str, str | None]:
    """The error's codes as one lower-case string, and its message."""
    if isinstance(body, list) and body:
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return "", string(error)
    details = error.get("details")
    codes = [
        error.get("code"),
        error.get("type"),
        error.get("status"),
        isinstance(details, dict) and details.get("error_code"),
    ]
    message = string(error.get("message")) or string(error.get("Message")) or string(error.get("detail"))
    return " ".join(str(code) for code in codes if code and isinstance(code, str | int)).lower(), message


def retry_after(headers: Mapping[str, str], body: str = "") -> float | None:
    """Seconds to wait. A date is measured from the server's own clock, where it gave that."""
    given = {name.lower(): value for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (wait := float(given[name])) < math.inf:
                return wait / per_second
    if then := _date(given.get("retry-after", "")):
        return max(0.0, (then - (_date(given.get("date", "")) or datetime.now(UTC))).total_seconds())
    return float(found[1]) if (found := _RETRY_DELAY.search(body)) else None


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
