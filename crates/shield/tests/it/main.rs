//! Tests of the scanner, calibration, the mask and the store.

mod calibration;
mod masking;
mod scanning;
mod stored;
