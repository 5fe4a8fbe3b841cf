"""What becomes of a batch's arrays: stacking, padding, layout, library and device."""
