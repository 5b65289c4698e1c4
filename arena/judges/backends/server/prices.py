"""List prices of hosted models, from the data that genai-prices ships. Nothing is fetched."""

import re

from arena.core.usage import Price
from arena.judges.backends.server.address import Address

# Nobody can host these for themselves, so behind any other address they are a vendor's.
_CLOSED = re.compile(r"gpt-\d|chatgpt|o\d\b|claude|gemini|grok")
_TOKENS = 1000  # Few enough for the lowest tier, which is where a judge's calls are.


def list_price(address: Address, model: str) -> Price | None:
    name = model.lower().removeprefix("models/")
    places: list[str | None] = [] if address.is_local else [str(address)]
    if _CLOSED.match(name):
        places.append(None)
    for url in places:
        from genai_prices import Usage, calc_price

        try:
            usage = Usage(input_tokens=_TOKENS, output_tokens=_TOKENS)
            found = calc_price(usage, name, provider_api_url=url)
        except LookupError:
            continue
        return Price(*(float(d * 10**6 / _TOKENS) for d in (found.input_price, found.output_price)))
    return None
