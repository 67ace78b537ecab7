//! Provider wires, the model catalogue and per-model profiles.
