use std::assert_matches;
use std::fs;

use tenon_compose::{PluginRef, Workspace};

use crate::Setup;

#[test]
fn a_workspace_counts_only_as_it_was_when_trusted() {
    let setup = Setup::new();
    let patch = "- insert: [{ id: lint, plugin: ../lint.wasm, grant: { env: [CI] } }]";
    setup.write("project/.tenon/patch.yml", patch);
    setup.write("project/lint.wasm", "first");
    let directory = setup.home.root().join("project");
    let workspace = Workspace::at(&setup.home, &directory).unwrap();
    let state = || {
        let composition = setup.composer().in_workspace(&directory).compose().unwrap();
        let lint = composition.rows.into_iter().find(|row| row.id == "lint").map(|row| match row.plugin {
            PluginRef::File(path) => format!("{} {}", fs::read_to_string(path).unwrap(), row.grant.env.join(",")),
            PluginRef::Shipped(name) => name,
        });
        (lint.unwrap_or_default(), composition.notice.unwrap_or_default())
    };
    assert_matches!(state(), (lint, notice) if lint.is_empty() && notice.contains("ignored until you trust it"));

    let proposal = workspace.propose().unwrap();
    assert_eq!((proposal.grants[0].0.as_str(), proposal.grants[0].1.env.join(",")), ("lint", "CI".into()));
    workspace.trust(proposal).unwrap();
    assert_eq!(state(), ("first CI".into(), String::new()));

    setup.write("project/.tenon/patch.yml", patch.replace("CI", "SECRET"));
    setup.write("project/lint.wasm", "second");
    assert_matches!(state(), (lint, notice) if lint == "first CI" && notice.contains("has changed"));
    workspace.trust(workspace.propose().unwrap()).unwrap();
    assert_eq!(state().0, "second SECRET");
    assert!(workspace.revoke().unwrap() && state().0.is_empty());
}
