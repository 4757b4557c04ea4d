"""Torch modules only. Stage 1 turns images into later images; stage 2 turns images into rain."""
