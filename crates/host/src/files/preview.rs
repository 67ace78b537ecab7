//! Shows what a change would do, for the person who is asked to approve it.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use super::disk;
use crate::Workspace;
use crate::edit::Edit;

const DIFF_TIME: Duration = Duration::from_secs(1);
/// The diff goes into the session's log.
const MOST_BYTES: usize = 256 << 10;

impl Workspace {
    pub fn preview_create(&self, path: &Path, content: &str) -> String {
        self.diff(path, disk::load(path).ok().as_deref(), Some(content.as_bytes()))
    }

    /// Nothing when the edit would fail.
    pub fn preview_edit(&self, path: &Path, edit: &Edit) -> Option<String> {
        let former = disk::load(path).ok()?;
        Some(self.diff(path, Some(&former), Some(&edit.apply(&former).ok()?.content)))
    }

    /// A unified diff, in which nothing stands for a file that is absent.
    pub(super) fn diff(&self, path: &Path, before: Option<&[u8]>, after: Option<&[u8]>) -> String {
        let name = |content: Option<_>| content.map_or("/dev/null".into(), |_| self.show(path));
        let [old, new] = [before, after].map(|content| String::from_utf8_lossy(content.unwrap_or_default()));
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new);
        let mut diff = diff.unified_diff().header(&name(before), &name(after)).to_string();
        if diff.len() > MOST_BYTES {
            diff.truncate(diff.floor_char_boundary(MOST_BYTES));
            diff.push_str("\n[The rest of this change is too long to show.]\n");
        }
        diff
    }
}
