"""MPIE-Eval: bodies from images, measurements from bodies, scores from measurements."""
