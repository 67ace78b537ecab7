//! `search SHELF FOLDER LIMIT QUERY` ranks as `drover search --json` does, and builds in a fraction of the time.

use std::path::Path;

use drover_index::{Index, Tree};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [shelf, folder, limit, query] = &arguments[..] else {
        return Err("usage: search SHELF FOLDER LIMIT QUERY".into());
    };
    let tree = Tree::new(Path::new(folder), None, &|_| true);
    for hit in
        Index::new(Path::new(shelf), &tree).refresh(&())?.search(query, &|_| true, limit.parse()?, None)?
    {
        println!(
            "{}",
            serde_json::json!({"path": hit.name, "start_line": hit.start_line, "symbol": hit.symbol})
        );
    }
    Ok(())
}
