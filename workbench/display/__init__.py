"""What figures and pages share: colour scales, captions, geography and descriptions of charts."""
