"""One module for each kind of evidence, with `columns(store)` to read and `features(store, pools)` to give."""
