"""Human studies: plan one, read its answers, and give its results."""
