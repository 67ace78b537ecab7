//! The store's file, in every released format. Writing is tested through the binary, away from the user's keyring.

use std::fs;

use drover_shield::{Kind, Storage, Store};
use tempfile::TempDir;

fn store_of(text: &str) -> (Store, TempDir) {
    let home = TempDir::new().unwrap();
    let store = Store::new(home.path());
    fs::write(store.path(), text).unwrap();
    (store, home)
}

#[test]
fn format_1_loads_and_keeps_the_kinds_apart() {
    let (store, _home) = store_of(include_str!("fixtures/secrets-1.json"));
    let listed = [("IN_FILE".to_owned(), Storage::File), ("IN_KEYRING".to_owned(), Storage::Keyring)];
    assert_eq!(store.list(Kind::Secret).unwrap(), listed);
    assert_eq!(store.get(Kind::Secret, "IN_FILE").unwrap().as_deref(), Some("an example value"));
    assert_eq!(store.get(Kind::ProviderKey, "anthropic").unwrap().as_deref(), Some("an example key"));
    assert_eq!(store.get(Kind::Secret, "anthropic").unwrap(), None);
}

#[test]
fn a_damaged_or_newer_file_is_refused_without_being_quoted() {
    for (text, advice) in [
        (r#"{"format": 1, "secrets": {"A": "do not show"}}"#, "damaged at line 1"),
        (r#"{"format": 2, "secrets": ["do not show"]}"#, "Upgrade drover"),
    ] {
        let (store, _home) = store_of(text);
        let message = store.list(Kind::Secret).unwrap_err().to_string();
        assert!(message.contains(advice) && !message.contains("do not show"), "{message}");
    }
}
