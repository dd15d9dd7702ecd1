use serde_json::json;
use tenon_compose::{Manifest, PluginRef, Store, check_config};

use crate::Setup;

fn ids(setup: &Setup) -> Vec<String> {
    setup.rows().into_iter().map(|row| row.id).collect()
}

#[test]
fn bundles_apply_once_in_order_and_groups_flatten() {
    let setup = Setup::new();
    assert_eq!(ids(&setup), ["agent-loop", "tool-bash", "tool-fs", "front"]);
    assert_eq!(setup.row("tool-fs").realms, setup.row("tool-bash").realms);
    assert!(setup.row("tool-fs").realms.contains_key("exec/fs") && setup.row("front").realms.is_empty());
    assert_eq!(setup.row("front").grant.provide, ["tools/tool"]);
    setup.write(
        "patch.yml",
        "- include: extra\n- store: jsonl\n- { id: world, insert: [{ id: mine, plugin: ./a.wasm }] }",
    );
    assert_eq!(ids(&setup), ["agent-loop", "tool-bash", "tool-fs", "mine", "front", "extra"]);
    assert_eq!(setup.row("mine").plugin, PluginRef::File(setup.home.root().join("a.wasm")));
    assert_eq!(setup.composer().compose().unwrap().store, Store::Jsonl);
}

#[test]
fn each_layer_outranks_the_one_before_and_replaces_a_key_whole() {
    let setup = Setup::new();
    let config = |patches: &[_]| setup.composer_of("demo", patches).compose().unwrap().rows[0].config.clone();
    let patch = |path, layer| setup.write(path, format!("- {{ id: agent-loop, config: {{ layer: {layer} }} }}"));
    assert_eq!(config(&[]), json!({"a": 1, "b": 2}));
    patch("profiles/demo/patch.yml", 2);
    assert_eq!(config(&[]), json!({"layer": 2}));
    patch("patch.yml", 3);
    assert_eq!(config(&[]), json!({"layer": 3}));
    assert_eq!(config(&[patch("z.yml", 4), patch("a.yml", 5)]), json!({"layer": 5}));
    assert_eq!(setup.row("agent-loop").grant.call, ["llm/models"]);
    let missing = setup.composer_of("demo", &[setup.home.root().join("gone.yml")]).compose().unwrap_err();
    assert_eq!(setup.text(missing), "cannot read gone.yml: there is no such file");
}

#[test]
fn a_disabled_group_disables_its_rows_until_it_is_revived() {
    let off = |setup: &Setup| setup.rows().iter().map(|row| row.disabled).collect::<Vec<_>>();
    let setup = Setup::with_patch("- { id: world, disabled: true }\n- { id: tool-fs, disabled: false }\n");
    assert_eq!(off(&setup), [false, true, true, false]);
    setup.write("patch.yml", setup.read("patch.yml") + "- { id: world, disabled: '${UNSET:-false}' }");
    assert_eq!(off(&setup), [false; 4]);
}

#[test]
fn a_pin_goes_with_the_plugin_that_it_was_given_for() {
    let setup = Setup::with_patch(&format!("- {{ id: front, plugin: a.wasm, sha256: {} }}\n", "AB".repeat(32)));
    assert_eq!(setup.row("front").sha256, Some("ab".repeat(32)));
    setup.write("patch.yml", setup.read("patch.yml") + "- { id: front, plugin: b.wasm }");
    assert_eq!(setup.row("front").sha256, None);
}

#[test]
fn variables_are_filled_in_but_not_dumped() {
    let setup = Setup::with_patch(
        "- id: front\n  config: { a: 'in ${CITY}', b: ['${EMPTY:-x}', '${EMPTY}', '${UNSET:-y:z}'], c: '$${CITY} $5' }
- { id: tool-fs, disabled: true, config: { key: '${UNSET}' } }",
    );
    assert_eq!(setup.row("front").config, json!({"a": "in Oslo", "b": ["x", "", "y:z"], "c": "${CITY} $5"}));
    assert!(!setup.composer().dump().unwrap().contains("Oslo"));
}

#[test]
fn files_as_people_save_them_mean_the_same() {
    let clean = "- id: front\n  config:\n    text: |\n      one\n      two\n";
    let expected = Setup::with_patch(clean).rows();
    for variant in [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("---\n# note\n\n{clean}\n\n")] {
        assert_eq!(Setup::with_patch(&variant).rows(), expected, "{variant:?}");
    }
    for nothing in ["", "\n", "# only a comment", "[]", "\u{feff}", "---\n"] {
        assert_eq!(Setup::with_patch(nothing).rows(), Setup::new().rows(), "{nothing:?}");
    }
}

#[test]
fn each_fault_names_its_place_and_remedy() {
    let cases = [
        (
            "\n\n- id: tool-bsh\n  disabled: true",
            "patch.yml:3:3: no row has the id `tool-bsh`; did you mean `tool-bash`?",
        ),
        ("- id: front\r\n  disable: true", "patch.yml:2:3: a patch has no key `disable`; did you mean `disabled`?"),
        ("- id: front\n  disabled: maybe", "patch.yml:2:3: `disabled` takes true or false"),
        ("- id: front\n  grant:\n    htp: []", "patch.yml:3:5: `grant` has no key `htp`; did you mean `http`?"),
        (
            "- id: front\n  grant:\n    http:\n      - ok.example\n      - a b",
            "patch.yml:5:9: `grant.http`: \"a b\" is not a host",
        ),
        (
            "- id: front\n  config: { a: '${UNSET}' }",
            "patch.yml:2:13: the variable UNSET is not set; set it, or write ${UNSET:-default}",
        ),
        ("- id: front\n  limits: { cpuMs: 0 }", "patch.yml:2:3: a limit must be above zero"),
        ("- id: front\n  sha256: abc", "patch.yml:2:3: `sha256` takes 64 hexadecimal digits"),
        ("- id: front\n  order: 1\n  order: 2", "`order` is given twice, on lines 2 and 3; keep one"),
        ("- id: front\n  config: [1,\n", "patch.yml:3:1: invalid YAML: "),
        ("- id:\u{a0}front\n  disabled: true", "replace the no-break space"),
        ("id: front", "patch.yml:1:1: a patch file must be a list, with `- ` before each item"),
        ("- disabled: true", "patch.yml:1:3: a patch needs the `id` of a row to change, or `insert` with new rows"),
        ("- insert: [{ id: front, plugin: x }]", "the id `front` is taken, at (shipped)/bundles/front.yml:2"),
        ("- insert: [{ id: approval, plugin: x }]", "would own the `approval/` events of other plugins"),
        ("- insert: [{ id: user, plugin: x }]", "would own the `user/` events of other plugins"),
        ("- insert: [{ id: a/b, plugin: x }]", "the id `a/b` is not valid"),
        ("- insert: [{ id: new }]", "row `new` needs a `plugin`"),
        ("- { id: front, insert: [] }", "\"front\" is not a group"),
        ("- { id: world, config: {} }", "a group has no key `config`"),
        ("- include: extr", "patch.yml:1:3: there is no bundle `extr`; did you mean `extra`?"),
    ];
    for (patch, expected) in cases {
        let error = Setup::with_patch(patch).error();
        assert!(error.contains(expected), "{patch:?} gave {error}");
    }
    let setup = Setup::new();
    let error = |profile| setup.composer_of(profile, &[]).compose().unwrap_err().to_string();
    assert_eq!(error("dem"), "there is no profile `dem`; did you mean `demo`?");
    assert!(error("../demo").starts_with("`../demo` cannot name a profile"));
}

#[test]
fn a_dump_says_where_rows_came_from_and_loads_again() {
    let setup =
        Setup::with_patch("- { id: tool-fs, plugin: my fs.wasm, config: { 'a: b': \"x\\ny\", n: '12', t: 'true' } }");
    let dump = setup.composer().dump().unwrap();
    assert!(
        setup.text(&dump).contains("# from (shipped)/bundles/base.yml:11, patched by patch.yml:1\n    - id: tool-fs"),
        "{dump}"
    );
    let rows: String = dump.lines().map(|line| format!("    {line}\n")).collect();
    let expected = setup.rows();
    setup.write("bundles/dumped.yml", format!("- baseline: {{ provide: [tools/tool] }}\n- insert:\n{rows}"));
    setup.write("profiles/again/profile.yml", "bundles: [dumped]");
    setup.write("patch.yml", "");
    assert_eq!(setup.composer_of("again", &[]).compose().unwrap().rows, expected);
    setup.write("patch.yml", "{ broken");
    assert!(setup.composer().dump().is_err());
    assert!(setup.composer().dump_default().unwrap().contains("plugin: tool-fs"));
}

#[test]
fn presets_come_from_disk_and_their_stamp_follows_the_file() {
    let (setup, path) = (Setup::new(), "presets/review/preset.yml");
    setup.write(
        path,
        "description: [bad]\nrestrict: { tools/tool: { deny: [bash] } }\nrows: [{ id: lint, plugin: lint.wasm }]",
    );
    setup.write("presets/standard/preset.yml", "description: Mine");
    let composer = setup.composer();
    assert_eq!(Vec::from_iter(composer.preset_names()), ["review", "standard"]);
    assert_eq!(composer.preset("standard").unwrap().description, "Everything");
    let preset = composer.preset("review").unwrap();
    assert_eq!(preset.rows[0].plugin, PluginRef::File(setup.home.root().join("presets/review/lint.wasm")));
    assert_eq!(preset.rows[0].grant.provide, ["tools/tool"]);
    assert_eq!(preset.restrict["tools/tool"].deny, ["bash"]);
    assert_eq!(preset.stamp, composer.preset_stamp("review"));
    setup.write(path, "rows: [{ id: approval, plugin: x }]");
    assert_ne!(preset.stamp, composer.preset_stamp("review"));
    assert!(composer.preset("review").is_err());
}

#[test]
fn a_broken_preset_stops_no_start_and_a_broken_patch_no_preset() {
    let (setup, path) = (Setup::with_patch("- { id: lint, disabled: true }"), "presets/review/preset.yml");
    setup.write(path, "rows: [{ id: lint, plugin: lint.wasm }");
    let composer = setup.composer();
    composer.compose().unwrap();
    assert!(setup.text(composer.preset("review").unwrap_err()).contains("preset.yml"));

    setup.write(path, "rows: [{ id: lint, plugin: lint.wasm }]");
    setup.write("patch.yml", "- { id: lint, disa");
    assert!(composer.compose().is_err());
    assert!(composer.preset("review").unwrap().rows[0].disabled);
    assert!(setup.composer().preset("review").is_err());
}

#[test]
fn config_is_held_to_the_schema_with_its_line_and_the_accepted_form() {
    let manifest =
        "version: 1.0\nconfig:\n  type: object\n  additionalProperties: false\n  required: [units]\n  properties:
    units: { enum: [metric, imperial] }\n    days: { type: array, items: { type: integer, minimum: 1 } }";
    let manifest = Manifest::parse(manifest).unwrap();
    let check = |config: &str| {
        let setup = Setup::with_patch(&format!("- id: front\n  config:\n    {config}"));
        check_config(&manifest, &setup.row("front")).map_err(|error| setup.text(error))
    };
    assert_eq!(check("units: metric"), Ok(()));
    let cases = [
        ("units: ${CITY}", "patch.yml:3:5: `config.units` of plugin `front`: ", "it takes metric or imperial"),
        ("units: metric\n    days: [1, 0]", "patch.yml:4:5: `config.days.1` of", "it takes a whole number from 1"),
        ("units: metric\n    dayz: []", "patch.yml:4:5: `config` of", "there is no key `dayz`; did you mean `days`?"),
        ("", "patch.yml:1:3: `config` of", "\"units\" is missing; it takes metric or imperial"),
    ];
    for (config, start, end) in cases {
        let error = check(config).unwrap_err();
        assert!(error.starts_with(start) && error.ends_with(end) && !error.contains("Oslo"), "{error}");
    }
}

#[test]
fn a_tab_or_a_code_fence_is_named() {
    assert!(Setup::with_patch("- id: front\n\tdisabled: true\n").error().ends_with("indent with spaces, not tabs"));
    assert!(Setup::with_patch("```yaml\n- id: front\n```\n").error().ends_with("remove the lines with ```"));
}
