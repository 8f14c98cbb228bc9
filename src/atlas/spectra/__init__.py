"""Peak arrays: cleaning, merging, similarity and binning."""
