//! Shield's settings.
