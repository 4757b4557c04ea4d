"""Studies: several recipes trained at one budget and scored side by side."""
