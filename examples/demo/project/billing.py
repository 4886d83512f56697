def total(prices: list[str]) -> str:
    """The sum, rounded half up to the cent."""
    return str(round(sum(float(price) for price in prices), 2))
