"""Images to rain. The starter uses `exceedance`, and the paper `stegogan`."""
