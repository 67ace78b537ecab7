//! Runs JavaScript whose only capability is one async callback.
