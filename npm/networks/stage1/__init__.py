"""Past images to future ones. `npm` is NPM's own network; the others are the paper's rivals."""
