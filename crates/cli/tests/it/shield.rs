//! Commits and pushes that hold a secret are stopped.
