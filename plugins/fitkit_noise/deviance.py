"""What the deviances of counts and of the gamma distribution have in common."""


def deviance_factor(u: str, ratio: str) -> str:
    """2*(u - log(ratio))/u^2 for ratio = 1 + u, by its series where the closed form cancels."""
    series = "1 - u*(2/3 - u*(1/2 - u*(2/5 - u*(1/3 - u*(2/7 - u*(1/4 - u*2/9))))))"
    # u^2 could overflow, and a mean that is hugely wrong would then cost nothing.
    return f"where(abs(u) < 0.01, {series}, 2*(u - log({ratio}))/u/u)".replace("u", f"({u})")
