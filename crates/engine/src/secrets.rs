//! Hands stored secrets to the commands that name them, and masks them everywhere else.
