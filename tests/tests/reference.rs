//! `docs/reference.md` is made from the WIT. `UPDATE=1 cargo test --workspace --test reference` rewrites it.

use std::fs;

use tenon_tests::repository;
use wit_parser::{Docs, Function, FunctionKind, Handle, Interface, Resolve, Type, TypeDefKind, TypeId};

const OPENING: &str = "# Plugin reference

<!-- Generated from the WIT by `UPDATE=1 cargo test --workspace --test reference`. -->

Every interface that a plugin can import or export. [Writing plugins](plugins.md) shows how to use them.
";

/// The plugins that define interfaces of their own.
const OWN_WIT: [&str; 2] = ["plugins/tools/mcp/wit", "plugins/tools/tool-web-search/wit"];

#[test]
fn the_reference_matches_the_wit() {
    let (path, expected) = (repository().join("docs/reference.md"), reference());
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == expected;
    assert!(is_current, "docs/reference.md is out of date: run `UPDATE=1 cargo test --workspace --test reference`");
}

fn reference() -> String {
    let mut wit = Wit(Resolve::default());
    let (root, _) = wit.0.push_dir(repository().join("wit")).unwrap();
    let own = OWN_WIT.map(|folder| (wit.0.push_dir(repository().join(folder)).unwrap().0, folder));
    let mut packages: Vec<_> = wit.0.packages.iter().collect();
    packages.retain(|(_, package)| !package.interfaces.is_empty());
    packages.sort_by_key(|(_, package)| (package.name.name != "host", &package.name.name));

    let mut index =
        String::from("| Interface | Shape | Grant to import | Grant to export | Power |\n|---|---|---|---|---|\n");
    let mut pages = String::new();
    for (id, package) in packages {
        pages += &format!("\n## {}\n\n{}\n", package.name, text(&package.docs));
        if let Some((_, folder)) = own.iter().find(|(own, _)| *own == id) {
            pages += &format!(
                "\nA plugin defines this package, so the SDKs do not have it. Copy [its WIT](../{folder}) to your \
                 project's `wit/`, and\nin Rust bind it with `tenon_sdk::bind!`.\n"
            );
        }
        let mut interfaces: Vec<_> = package.interfaces.iter().collect();
        interfaces.sort();
        for (name, id) in interfaces {
            let (name, interface) = (format!("{}/{name}", package.name.name), &wit.0.interfaces[*id]);
            let docs = text(&interface.docs);
            let power = docs.split_once("Power: ").map_or("", |(_, power)| power).replace('\n', " ");
            let [shape, import, export] = wit.shape(&name, interface, !power.is_empty());
            let link = format!("[{name}](#{})", name.replace('/', ""));
            index += &format!("| {link} | {shape} | {import} | {export} | {power} |\n");
            pages += &format!("\n### {name}\n\n{docs}\n\n```wit\n{}```\n", wit.items(interface));
        }
    }
    format!("{OPENING}\n{}\n\n## Index\n\n{index}{pages}", text(&wit.0.packages[root].docs)).replace("\n\n\n\n", "\n\n")
}

fn text(docs: &Docs) -> &str {
    docs.contents.as_deref().unwrap_or_default().trim()
}

/// An item with its comment.
fn item(docs: &Docs, source: String) -> String {
    let comment = text(docs).lines().map(|line| format!("/// {line}").trim_end().to_owned() + "\n");
    comment.chain([source, "\n".into()]).collect()
}

fn block(head: String, items: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = items.collect::<String>().lines().map(|line| format!("    {line}\n")).collect();
    if lines.is_empty() { format!("{head};") } else { format!("{head} {{\n{}}}", lines.concat()) }
}

struct Wit(Resolve);

impl Wit {
    /// With the keys of a grant that allow importing and exporting it.
    fn shape(&self, name: &str, interface: &Interface, has_power: bool) -> [&'static str; 3] {
        let first = interface.functions.values().next();
        let receiver = first.and_then(|function| function.params.first()).map(|parameter| self.name(&parameter.ty));
        match (name, first.map(|function| &*function.name), receiver.as_deref()) {
            ("host/lifecycle" | "host/worker", ..) => ["called by the host", "", ""],
            ("host/app", ..) => ["called by the host", "", "`provide`"],
            (_, None, _) if has_power => ["registry kind", "", "`provide`"],
            (_, None, _) => ["types", "", ""],
            _ if name.starts_with("host/") => ["host", if has_power { "`call`" } else { "" }, ""],
            (_, Some("intercept"), _) => ["waterfall", "`call`", "`listen`"],
            (_, Some("consult"), _) => ["serial", "`call`", "`listen`"],
            (_, Some("notify"), _) => ["emit", "`call`", "`listen`"],
            (.., Some("borrow<entry>")) => ["addressed", "`call`", "`provide`"],
            _ => ["service", "`call`", "`provide`"],
        }
    }

    fn items(&self, interface: &Interface) -> String {
        let types = interface.types.iter().filter_map(|(name, id)| self.definition(name, *id, interface));
        types.chain(self.functions(interface, None)).collect::<Vec<_>>().join("\n")
    }

    fn definition(&self, name: &str, id: TypeId, interface: &Interface) -> Option<String> {
        let definition = &self.0.types[id];
        let source = match &definition.kind {
            TypeDefKind::Type(Type::Id(_)) => return None,
            TypeDefKind::Resource => block(format!("resource {name}"), self.functions(interface, Some(id)).into_iter()),
            TypeDefKind::Record(record) => {
                let fields = record.fields.iter().map(|f| item(&f.docs, format!("{}: {},", f.name, self.name(&f.ty))));
                block(format!("record {name}"), fields)
            }
            TypeDefKind::Variant(variant) => {
                let payload = |ty: Option<Type>| ty.map(|ty| format!("({})", self.name(&ty))).unwrap_or_default();
                let cases =
                    variant.cases.iter().map(|case| item(&case.docs, format!("{}{},", case.name, payload(case.ty))));
                block(format!("variant {name}"), cases)
            }
            TypeDefKind::Enum(choices) => block(
                format!("enum {name}"),
                choices.cases.iter().map(|case| item(&case.docs, format!("{},", case.name))),
            ),
            TypeDefKind::Flags(flags) => block(
                format!("flags {name}"),
                flags.flags.iter().map(|flag| item(&flag.docs, format!("{},", flag.name))),
            ),
            kind => format!("type {name} = {};", self.structure(kind)),
        };
        Some(item(&definition.docs, source))
    }

    fn functions(&self, interface: &Interface, resource: Option<TypeId>) -> Vec<String> {
        let functions = interface.functions.values().filter(|function| function.kind.resource() == resource);
        functions.map(|function| item(&function.docs, self.signature(function))).collect()
    }

    fn signature(&self, function: &Function) -> String {
        let listed = function.params.iter().skip(usize::from(matches!(function.kind, FunctionKind::Method(_))));
        let parameters = listed.map(|p| format!("{}: {}", p.name, self.name(&p.ty))).collect::<Vec<_>>().join(", ");
        let result = function.result.map(|ty| format!(" -> {}", self.name(&ty))).unwrap_or_default();
        match function.kind {
            FunctionKind::Constructor(_) => format!("constructor({parameters});"),
            FunctionKind::Static(_) => format!("{}: static func({parameters}){result};", function.item_name()),
            _ => format!("{}: func({parameters}){result};", function.item_name()),
        }
    }

    fn name(&self, ty: &Type) -> String {
        let Type::Id(id) = ty else { return format!("{ty:?}").to_lowercase() };
        self.0.types[*id].name.clone().unwrap_or_else(|| self.structure(&self.0.types[*id].kind))
    }

    fn structure(&self, kind: &TypeDefKind) -> String {
        let or_none = |ty: Option<Type>| ty.map_or("_".into(), |ty| self.name(&ty));
        match kind {
            TypeDefKind::Type(ty) => self.name(ty),
            TypeDefKind::List(ty) => format!("list<{}>", self.name(ty)),
            TypeDefKind::Option(ty) => format!("option<{}>", self.name(ty)),
            TypeDefKind::Result(result) => format!("result<{}, {}>", or_none(result.ok), or_none(result.err)),
            TypeDefKind::Tuple(tuple) => {
                format!("tuple<{}>", tuple.types.iter().map(|ty| self.name(ty)).collect::<Vec<_>>().join(", "))
            }
            TypeDefKind::Handle(Handle::Own(id)) => self.name(&Type::Id(*id)),
            TypeDefKind::Handle(Handle::Borrow(id)) => format!("borrow<{}>", self.name(&Type::Id(*id))),
            other => panic!("the reference has no form for a {}", other.as_str()),
        }
    }
}
