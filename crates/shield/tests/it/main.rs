//! Tests of the scanner, the mask and the store.

mod masking;
mod stored;
