"""Whether it works in service: what followed the lists that were shown, and experiments between versions."""
