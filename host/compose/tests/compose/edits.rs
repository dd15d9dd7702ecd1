use serde_json::json;
use tenon_compose::{Change, Edit};

use crate::Setup;

const FILE: &str = "# Mine
- id: tool-bash   # too risky
  disabled: true

- insert:
    # The weather
    - id: weather
      plugin: a.wasm  # old
      config: { units: metric }
    - { id: clock, plugin: b.wasm }
- { id: weather, order: 1 }
";

fn edited(text: &str, id: &str, change: Change) -> String {
    let setup = Setup::with_patch(text);
    let edits = [Edit { file: setup.home.patch(), id: id.into(), change }];
    let tried = setup.composer().with_edits(&edits).compose().unwrap().rows;
    assert_eq!(setup.read("patch.yml"), text);
    setup.composer().save(&edits[0]).unwrap();
    assert_eq!(setup.rows(), tried);
    setup.read("patch.yml")
}

#[test]
fn edits_leave_the_rest_of_the_file_alone() {
    let amend = |key, value| Change::Amend(vec![(key, value)]);
    let new = || Change::Insert(vec![("plugin", json!("c.wasm"))]);
    let inserted = "- insert:\n  - id: new\n    plugin: c.wasm\n";
    assert_eq!(edited(FILE, "new", new()), format!("{FILE}{inserted}"));
    assert_eq!(edited("# Nothing yet\n[]\n", "new", new()), format!("# Nothing yet\n{inserted}"));
    assert_eq!(edited("", "new", new()), inserted);
    assert_eq!(edited(FILE, "front", amend("order", json!(2))), format!("{FILE}- id: front\n  order: 2\n"));
    assert_eq!(edited(FILE, "tool-bash", amend("disabled", json!(false))), FILE.replace("true", "false"));
    assert_eq!(
        edited(FILE, "clock", amend("plugin", json!("c.wasm"))),
        FILE.replace("{ id: clock, plugin: b.wasm }", "id: clock\n      plugin: c.wasm")
    );
    let without_weather = "# Mine\n- id: tool-bash   # too risky\n  disabled: true\n\n- insert:\n    # The weather\n    - { id: clock, plugin: b.wasm }\n";
    assert_eq!(edited(FILE, "weather", Change::Remove), without_weather);
    assert_eq!(
        edited(without_weather, "clock", Change::Remove),
        "# Mine\n- id: tool-bash   # too risky\n  disabled: true\n\n"
    );
    assert_eq!(edited(inserted, "new", Change::Remove), "");
}

#[test]
fn the_home_patch_serves_profiles_that_lack_some_of_its_rows() {
    let setup = Setup::with_patch(FILE);
    setup.write("profiles/small/profile.yml", "bundles: [extra]\nclosed: true");
    let rows = setup.composer_of("small", &[]).compose().unwrap().rows;
    let states: Vec<_> = rows.iter().map(|row| (row.id.as_str(), row.disabled)).collect();
    assert_eq!(states, [("extra", false), ("weather", true), ("clock", true)]);
    setup.write("profiles/small/patch.yml", "- { id: tool-bash, disabled: true }");
    assert!(setup.composer_of("small", &[]).compose().is_err());
}

#[test]
fn the_home_patch_may_include_a_bundle_that_changes_another_profiles_rows() {
    let setup = Setup::with_patch("- include: far");
    setup.write("bundles/far.yml", "- { id: tool-fs, plugin: far-fs }\n- insert: [{ id: link, plugin: link }]");
    setup.write("profiles/small/profile.yml", "bundles: [extra]\nclosed: true");
    let rows = setup.composer_of("small", &[]).compose().unwrap().rows;
    let states: Vec<_> = rows.iter().map(|row| (row.id.as_str(), row.disabled)).collect();
    assert_eq!(states, [("extra", false), ("link", true)]);

    setup.write("bundles/far.yml", "- { id: tool-fz, disabled: true }");
    assert!(setup.error().contains("no row has the id `tool-fz`"));
}

#[test]
fn a_file_with_the_other_yaml_extension_is_named() {
    let setup = Setup::new();
    setup.write("patch.yaml", "- { id: tool-bash, disabled: true }");
    assert_eq!(setup.error(), "patch.yaml is not read; rename it to patch.yml");
    setup.write("patch.yml", "");
    assert!(!setup.row("tool-bash").disabled);
}
