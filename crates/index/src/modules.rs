//! Finds the file that an import, a dotted name or a path from another machine refers to.

use foldhash::HashMap;

/// A file of one of these names stands for its folder.
const FOLDER_FILES: [&str; 3] = ["/__init__", "/mod", "/index"];

/// A file's path as code refers to it: `a/b.py` and `a/b/mod.rs` are both `a/b`.
pub(crate) fn module_of(path: &str) -> &str {
    let bare =
        path.rsplit_once('.').filter(|(_, ending)| !ending.contains('/')).map_or(path, |(bare, _)| bare);
    FOLDER_FILES.iter().find_map(|name| bare.strip_suffix(name)).unwrap_or(bare)
}

/// The documents, by the last part of their modules.
pub(crate) struct Modules<'a>(HashMap<&'a str, Vec<(usize, &'a str)>>);

impl<'a> Modules<'a> {
    pub(crate) fn new(paths: impl Iterator<Item = &'a str>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for (number, path) in paths.enumerate() {
            by_name
                .entry(module_of(path).rsplit('/').next().unwrap_or(path))
                .or_default()
                .push((number, path));
        }
        Self(by_name)
    }

    /// The files whose modules end most like `parts`, and how many parts agree.
    fn closest(&self, parts: &[&str], admits: impl Fn(&str) -> bool) -> (Vec<(usize, &'a str)>, usize) {
        let agreement = |path: &str| {
            module_of(path).rsplit('/').zip(parts.iter().rev()).take_while(|(a, b)| a == *b).count()
        };
        let named = parts
            .last()
            .and_then(|name| self.0.get(name))
            .into_iter()
            .flatten()
            .filter(|(_, path)| admits(path));
        let best = named.clone().map(|(_, path)| agreement(path)).max().unwrap_or(0);
        (named.filter(|(_, path)| agreement(path) == best).copied().collect(), best)
    }

    /// The files that a path such as `/usr/lib/app/db/query.py`, or a name such as `app.db.query.Query`, may mean.
    pub(crate) fn mentioned(&self, mention: &str) -> Vec<usize> {
        let mention = mention.replace('\\', "/");
        let parts: Vec<_> = module_of(&mention).split('/').collect();
        let name = mention.rsplit('/').next().unwrap_or_default();
        let (mut found, agreeing) = self.closest(&parts, |path| path.rsplit('/').next() == Some(name));
        // Under other folders, a file of the same name is most likely another project's.
        found.retain(|(_, path)| agreeing > 1 || parts.len() == 1 || !path.contains('/'));
        if found.is_empty() && parts.len() == 1 {
            let parts: Vec<_> = mention.split(['.', ':']).filter(|part| !part.is_empty()).collect();
            let mut prefixes = (2..=parts.len()).rev().map(|count| self.closest(&parts[..count], |_| true));
            found = prefixes.find(|(_, agreeing)| *agreeing > 1).unwrap_or_default().0;
        }
        found.into_iter().map(|(number, _)| number).collect()
    }

    /// The file that `importer` means by `import`.
    pub(crate) fn imported(&self, importer: &str, import: &str) -> Option<usize> {
        let is_path = import.contains('/') || import.ends_with(".h");
        let bare = if is_path { module_of(import) } else { import };
        let is_local =
            is_path || [".", "crate:", "super:", "self:"].iter().any(|start| import.starts_with(start));
        let parts: Vec<_> = bare
            .split(['/', '.', ':'])
            .filter(|part| !matches!(*part, "" | "crate" | "super" | "self"))
            .collect();
        let nearness =
            |path: &str| path.split('/').zip(importer.split('/')).take_while(|(a, b)| a == b).count();
        // The last parts may name something inside the module.
        (1..=parts.len()).rev().take(3).find_map(|count| {
            let (found, agreeing) = self.closest(&parts[..count], |path| path != importer);
            let nearest =
                found.into_iter().max_by_key(|(_, path)| (nearness(path), std::cmp::Reverse(path.len())))?;
            (agreeing > 1 || is_local && count == 1 || module_of(nearest.1) == parts[count - 1])
                .then_some(nearest.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATHS: [&str; 5] =
        ["app/db/__init__.py", "app/db/query.py", "app/web/json.py", "app/web/query.py", "ui/view.ts"];

    #[test]
    fn a_mention_finds_its_files() {
        for (mention, expected) in [
            ("/usr/lib/app/db/query.py", &[1][..]),
            (r"C:\app\web\query.py", &[3]),
            ("query.py", &[1, 3]),
            ("app.db.query.Query.run", &[1]),
            ("app.db", &[0]),
            ("/usr/lib/python/json.py", &[]),
            ("self.query", &[]),
        ] {
            assert_eq!(Modules::new(PATHS.into_iter()).mentioned(mention), expected, "{mention}");
        }
    }

    #[test]
    fn an_import_finds_the_nearest_file() {
        for (importer, import, expected) in [
            ("app/web/json.py", ".query.Query", Some(3)),
            ("app/web/json.py", "app.db.query.Query", Some(1)),
            ("app/db/query.py", "json", None),
            ("ui/main.ts", "./view.js", Some(4)),
        ] {
            assert_eq!(Modules::new(PATHS.into_iter()).imported(importer, import), expected, "{import}");
        }
    }
}
