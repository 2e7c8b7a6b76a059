"""How figures are written for people. One that is not known is `?`, and never zero."""

UNKNOWN = "?"


def tokens(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    size = abs(count)
    if size < 1000:
        return f"{count:.0f}"
    scaled, unit = (count / 1e3, "k") if size < 999_500 else (count / 1e6, "M")
    decimals = 1 if abs(scaled) < 99.95 else 0
    return f"{scaled:.{decimals}f}".removesuffix(".0") + unit


def growth(count: int | None) -> str:
    if count is None:
        return ""
    return f"+{tokens(count)}" if count > 0 else tokens(count)


def usd(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.00005:
        return "<$.0001"
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"


def seconds(span: float | None) -> str:
    if span is None:
        return UNKNOWN
    if span < 0.9995:
        return f"{span * 1000:.0f}ms"
    if span < 59.95:
        return f"{span:.1f}s"
    minutes, rest = divmod(round(span), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def percent(share: float | None) -> str:
    """Never rounded up to 100%, which would say that nothing was missed."""
    return UNKNOWN if share is None else f"{min(share, 0.99) if share < 1 else share:.0%}"


def count(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.0f}"
