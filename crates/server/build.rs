//! Has the crate rebuilt when a file of the console, which it embeds, is added or changed.

fn main() {
    println!("cargo::rerun-if-changed=console/app");
}
