"""The most that a reader takes. Each limit lies well above real files."""

MEGABYTE = 1 << 20

LINE_CHARACTERS = 16 * MEGABYTE
RECORD_CHARACTERS = 32 * MEGABYTE
PEAKS_PER_SPECTRUM = 500_000
STRUCTURE_CHARACTERS = 200_000  # of an InChI or a connection table that has to be turned into a SMILES
# A compressed file may expand to the allowance, plus this many times the bytes read from it so far.
EXPANSION_RATIO = 500
EXPANSION_ALLOWANCE = 32 * MEGABYTE
