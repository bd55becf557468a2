"""Time handling: the time column, sample time, gaps, row order and resampling."""
