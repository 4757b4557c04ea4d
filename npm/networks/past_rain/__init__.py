"""Networks that take observed rain: the correction that makes `npm-radar`, and PreDiff."""
