"""From a scene to a forecast: a nowcaster's inputs, running it, amounts, members and files."""
