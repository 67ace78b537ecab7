//! Real users' files, which belong to other projects. They are only listed, so nothing that they name runs.

use std::path::PathBuf;

use super::complaints;
use crate::project;

#[test]
#[ignore = "needs the samples"]
fn every_sample_loads_or_is_explained() {
    let samples =
        PathBuf::from(std::env::var_os("DROVER_SHARED").expect("DROVER_SHARED")).join("samples/extensions");
    let (mut files, mut explained) = (0, Vec::new());
    for sample in samples.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let project = project([]);
        project.shell(&format!("cp -R '{}/.' . && chmod -R u+w . && rm LICENSE", sample.display()));
        let find = |test: &str| project.shell(&format!("find \"$PWD\" -name .git -prune -o {test} -print"));
        let manifests = find("-name plugin.json");
        let roots = manifests.lines().map(|path| path.rsplitn(3, '/').last().unwrap());
        let flags: Vec<_> = roots.flat_map(|root| ["--plugin-dir", root]).chain(["--trust"]).collect();
        let run = |args: &[&str]| project.drover(&[args, &flags].concat()).stdout;
        let mut loaded =
            ["skills", "commands", "agents"].map(|what| run(&[what, "list", "--json"])).concat() + &manifests;
        loaded += run(&["doctor"]).lines().next().unwrap();
        let complaints = complaints(&project, &flags);
        for path in find("-type f").lines() {
            files += 1;
            if path.ends_with("marketplace.json") {
                project.drover(&["plugin", "marketplace", "add", "."]).exits(0);
                let offers = project.drover(&["plugin", "list", "--available", "--json"]).lines();
                project.drover(&["plugin", "install", offers[0]["id"].as_str().unwrap()]).exits(0);
            } else if path.contains("/rules/") && !loaded.contains(path) {
                project.exec_with([crate::done()], &["go"]).exits(0);
                assert!(super::told(&project).contains(path.split("/repo/").last().unwrap()), "{path}");
            } else {
                assert!(loaded.contains(path), "{path} did not load:\n{complaints}");
            }
        }
        explained.extend(complaints.lines().map(str::to_owned));
    }
    println!("{files} files loaded, with these remarks:\n{}", explained.join("\n"));
    assert!(files > 0);
}
