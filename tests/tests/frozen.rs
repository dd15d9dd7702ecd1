//! What the first release promised keeps working. `tests/frozen` holds its WIT and a session in each store, and never
//! changes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use tenon_tests::{Model, Puppet, Reply, Tenon, json, plugin, repository};
use wit_parser::{Handle, Resolve, Type, TypeDefKind};

#[test]
fn todays_wit_only_adds_to_the_frozen_one() {
    let (frozen, today) = (items(&repository().join("tests/frozen/wit")), items(&repository().join("wit")));
    assert!(frozen["tenon:host/messages tool-schema"].contains("parameters: String"));
    let broken = Vec::from_iter(frozen.keys().filter(|name| today.get(*name) != frozen.get(*name)));
    assert!(broken.is_empty(), "built plugins would break, as these are changed or gone: {broken:#?}");
}

/// Each type and function, spelled out in full.
fn items(wit: &Path) -> BTreeMap<String, String> {
    let (mut resolve, mut items) = (Resolve::default(), BTreeMap::new());
    resolve.push_dir(wit).unwrap();
    for (id, interface) in resolve.interfaces.iter() {
        let id = resolve.id_of(id).unwrap();
        let mut add = |name, text| items.insert(format!("{} {name}", id.split('@').next().unwrap()), text);
        for (name, definition) in &interface.types {
            add(name, spell(&resolve, Some(&Type::Id(*definition))));
        }
        for (name, function) in &interface.functions {
            let parameters = function.params.iter().map(|parameter| (parameter.name.as_str(), Some(&parameter.ty)));
            add(name, spell_all(&resolve, parameters.chain([("->", function.result.as_ref())])));
        }
    }
    items
}

fn spell(resolve: &Resolve, of: Option<&Type>) -> String {
    let Some(Type::Id(id)) = of else { return of.map_or("_".into(), |primitive| format!("{primitive:?}")) };
    let definition = &resolve.types[*id];
    let parts = match &definition.kind {
        TypeDefKind::Type(alias) => return spell(resolve, Some(alias)),
        TypeDefKind::Resource => definition.name.clone().unwrap(),
        TypeDefKind::Handle(Handle::Own(id) | Handle::Borrow(id)) => spell(resolve, Some(&Type::Id(*id))),
        TypeDefKind::Option(item) | TypeDefKind::List(item) => spell(resolve, Some(item)),
        TypeDefKind::Result(it) => spell_all(resolve, [("ok", it.ok.as_ref()), ("err", it.err.as_ref())]),
        TypeDefKind::Tuple(it) => spell_all(resolve, it.types.iter().map(|item| ("", Some(item)))),
        TypeDefKind::Record(it) => spell_all(resolve, it.fields.iter().map(|field| (&*field.name, Some(&field.ty)))),
        TypeDefKind::Variant(it) => spell_all(resolve, it.cases.iter().map(|case| (&*case.name, case.ty.as_ref()))),
        TypeDefKind::Enum(it) => spell_all(resolve, it.cases.iter().map(|case| (&*case.name, None))),
        other => panic!("teach this test to compare a {}", other.as_str()),
    };
    format!("{}<{parts}>", definition.kind.as_str())
}

fn spell_all<'a>(resolve: &Resolve, parts: impl IntoIterator<Item = (&'a str, Option<&'a Type>)>) -> String {
    parts.into_iter().map(|(name, of)| format!("{name}: {}, ", spell(resolve, of))).collect()
}

#[test]
fn a_plugin_built_on_the_frozen_wit_loads_and_runs() {
    let mut puppet = Puppet::new();
    puppet.tenon.run(&["plugin", "add", "--yes", &plugin("test-frozen")]).success();
    puppet.expect("frozen", json!({"a": 1}), r#"reviewed: turn 1 got {"a":1}"#);
    puppet.finish();
    let log = puppet.tenon.stored(&puppet.tenon.sessions()[0]);
    assert_eq!(log.assert_well_formed().last_of("test-frozen/called"), &json!({"a": 1}));
}

#[test]
fn the_frozen_sessions_open_and_go_on() {
    let frozen = repository().join("tests/frozen");
    for store in ["sqlite", "jsonl"] {
        let model = Model::script([Reply::text("Still here")]);
        let tenon = Tenon::with_model(&model);
        assert!(
            Command::new("cp")
                .arg("-R")
                .arg(frozen.join(store).join("."))
                .arg(tenon.home())
                .status()
                .unwrap()
                .success()
        );
        tenon.patch(&format!("- store: {store}"));
        tenon.run(&["session", "list"]).success().prints("frozen");
        tenon.run(&["session", "search", "語の"]).success().prints("frozen");
        let exported = tenon.run(&["session", "export", "frozen"]).success().stdout;
        assert!(
            exported == fs::read_to_string(tenon.home().join("export.jsonl")).unwrap(),
            "{store} exports another text"
        );

        tenon.run(&["run", "--session", "frozen", "--model", "deepseek", "Go on"]).success().prints("Still here");
        assert!(model.request(0).mentions("The summary") && model.request(0).mentions("Last words"));
        tenon.run(&["session", "verify", "frozen"]).success();
    }
}
