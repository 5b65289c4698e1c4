"""List prices of hosted models, from the data that genai-prices ships. Nothing is fetched."""

import re
from dataclasses import replace

from arena.core.usage import Price, Usage
from arena.judges.backends.server.address import Address

# Nobody can host these for themselves, so behind any other address they are a vendor's.
_CLOSED = re.compile(r"gpt-\d|chatgpt|o\d\b|claude|gemini|grok")
_TOKENS = 1000  # Few enough for the lowest tier, which is where a judge's calls are.
_CACHE_WRITE_PREMIUM = 0.25  # On the price of input, at OpenAI since GPT-5.6 and at Anthropic.


def billed(price: Price, usage: Usage, cache_writes: int) -> Usage:
    """With its cost. `cache_writes` of its prompt tokens were written to the service's cache."""
    premium = Usage(prompt_tokens=round(_CACHE_WRITE_PREMIUM * cache_writes))
    return replace(usage, cost=price.charged(usage + premium).cost)


def list_price(address: Address, model: str) -> Price | None:
    name = model.lower().removeprefix("models/")
    places: list[str | None] = [] if address.is_local else [str(address)]
    if address.provider and address.provider.url:
        places = [address.provider.url]
    if _CLOSED.match(name):
        places.append(None)
    for url in places:
        import genai_prices

        try:
            usage = genai_prices.Usage(input_tokens=_TOKENS, output_tokens=_TOKENS)
            found = genai_prices.calc_price(usage, name, provider_api_url=url)
        except LookupError:
            continue
        scale = 10**6 // _TOKENS
        return Price(float(found.input_price * scale), float(found.output_price * scale))
    return None
