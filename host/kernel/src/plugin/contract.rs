//! What a component offers and needs, read without compiling or running it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use tenon_compose::Manifest;
use wit_parser::decoding::{DecodedWasm, decode};
use wit_parser::{Function, FunctionKind, Resolve, WorldItem};

use super::signature::{self, ERROR};

/// The version of the `tenon:*` packages that this host speaks.
pub const WIT_VERSION: Version = Version::new(0, 1, 0);
const MANIFEST_SECTION: &str = "tenon:manifest";

/// Interfaces go by their short names, such as `tools/pre-execute` or `acme:notes/store`. Those
/// with no function that gives a power, and WASI's, which reach nothing, are left out.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contract {
    pub manifest: Manifest,
    pub imports: BTreeMap<String, Interface>,
    pub exports: BTreeMap<String, Interface>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Interface {
    /// The name in the component, with namespace and version.
    pub id: String,
    pub version: Option<Version>,
    /// None for an interface that the host implements.
    pub shape: Option<Shape>,
    /// A hash of each function's type.
    pub functions: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Service,
    /// `echoes` if its last argument can be its result.
    Waterfall {
        echoes: bool,
    },
    Serial,
    Emit,
    Addressed,
}

impl Contract {
    /// An error completes the sentence "this plugin ...".
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        if !wasmparser::Parser::is_component(bytes) {
            let what = if wasmparser::Parser::is_core_wasm(bytes) {
                "a core Wasm module, not a component"
            } else {
                "not a Wasm component"
            };
            return Err(format!("is {what}; build it with `tenon plugin build`"));
        }
        let damaged = |cause: String| format!("is a damaged Wasm component ({cause}); build or download it again");
        // The decoder asserts what the usual tools produce, and a stranger's file may be anything.
        let decoded =
            std::panic::catch_unwind(|| decode(bytes)).map_err(|_| damaged("its types cannot be read".into()))?;
        let DecodedWasm::Component(resolve, world) =
            decoded.map_err(|error| damaged(error.root_cause().to_string()))?
        else {
            return Err("is a WIT package, not a component; build it with `tenon plugin build`".into());
        };
        let world = &resolve.worlds[world];
        let imports = interfaces(&resolve, world.imports.values(), false)?;
        Ok(Self { manifest: manifest(bytes)?, imports, exports: interfaces(&resolve, world.exports.values(), true)? })
    }

    pub(crate) fn exports_function(&self, interface: &str, function: &str) -> bool {
        self.exports.get(interface).is_some_and(|export| export.functions.contains_key(function))
    }

    /// Whether its export of this waterfall is the default, rather than a listener.
    pub fn is_default_of(&self, interface: &str) -> bool {
        self.manifest.defaults.iter().any(|name| name == interface)
    }

    /// The services that must have a provider before the plugin can be active.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        let needed = self.imports.iter().filter_map(|(name, import)| match import.shape {
            Some(Shape::Service) => Some(name.as_str()),
            None if name == "host/jobs" => Some(super::JOB),
            _ => None,
        });
        needed.filter(|name| !self.manifest.optional.iter().any(|optional| optional == name))
    }
}

impl Interface {
    /// Whether the two versions can stand for each other, as far as their functions overlap.
    pub(crate) fn compatible(&self, other: &Self) -> bool {
        match (&self.version, &other.version) {
            (Some(this), Some(other)) => follows(this.max(other), this.min(other)),
            (this, other) => this == other,
        }
    }
}

fn follows(later: &Version, earlier: &Version) -> bool {
    VersionReq::parse(&format!("^{earlier}")).is_ok_and(|range| range.matches(later))
}

fn manifest(bytes: &[u8]) -> Result<Manifest, String> {
    let mut sections = wasmparser::Parser::new(0).parse_all(bytes).map_while(Result::ok);
    let text = sections.find_map(|payload| match payload {
        wasmparser::Payload::CustomSection(section) if section.name() == MANIFEST_SECTION => Some(section.data()),
        _ => None,
    });
    let Some(text) = text else { return Ok(Manifest::default()) };
    Manifest::parse(&String::from_utf8_lossy(text)).map_err(|error| format!("has a bad manifest: {error}"))
}

fn interfaces<'a>(
    resolve: &Resolve,
    items: impl Iterator<Item = &'a WorldItem>,
    exported: bool,
) -> Result<BTreeMap<String, Interface>, String> {
    let mut found = BTreeMap::new();
    for item in items {
        let WorldItem::Interface { id, .. } = item else { continue };
        let (definition, Some(id)) = (&resolve.interfaces[*id], resolve.id_of(*id)) else { continue };
        let version = definition.package.and_then(|package| resolve.packages[package].name.version.clone());
        let unversioned = id.split('@').next().unwrap_or_default();
        if id.starts_with("wasi:") {
            continue;
        }
        if id.starts_with("tenon:") {
            check_version(unversioned, version.as_ref())?;
        }
        let name = unversioned.trim_start_matches("tenon:").to_owned();
        let mut interface = Interface { id, version, shape: None, functions: BTreeMap::new() };
        for function in definition.functions.values() {
            if name.starts_with("host/") && !exported {
                // A method gives no power beyond that of its handle.
                interface
                    .functions
                    .extend((function.kind == FunctionKind::Freestanding).then(|| (function.name.clone(), 0)));
                continue;
            }
            let fault = |fault: String| format!("cannot be routed: `{}` in `{name}` {fault}", function.name);
            let (shape, text) = classify(resolve, function).map_err(fault)?;
            if signature::expected(&name).is_some_and(|expected| expected != (&function.name, text.clone())) {
                return Err(fault("has another type than the host calls; build it again with this tenon's WIT".into()));
            }
            if interface.shape.replace(shape).is_some_and(|earlier| earlier != shape) {
                return Err(fault("has another shape than the rest of its interface".into()));
            }
            let mut hasher = DefaultHasher::new();
            text.hash(&mut hasher);
            interface.functions.insert(function.name.clone(), hasher.finish());
        }
        if !interface.functions.is_empty() && found.insert(name.clone(), interface).is_some() {
            return Err(format!("uses two versions of `{name}`; build it on one"));
        }
    }
    Ok(found)
}

fn check_version(interface: &str, version: Option<&Version>) -> Result<(), String> {
    match version {
        Some(version) if follows(&WIT_VERSION, version) => Ok(()),
        Some(version) => {
            let remedy = if *version > WIT_VERSION {
                "upgrade tenon"
            } else {
                "build the plugin again with `tenon plugin build`"
            };
            Err(format!("uses `{interface}` at version {version}, and this tenon has {WIT_VERSION}; {remedy}"))
        }
        None => Err(format!(
            "uses `{interface}` with no version, and this tenon has {WIT_VERSION}; build it on this tenon's WIT"
        )),
    }
}

/// A function's shape, and its type as text.
fn classify(resolve: &Resolve, function: &Function) -> Result<(Shape, String), String> {
    if function.kind != FunctionKind::Freestanding {
        return Err("is async or belongs to a resource; use a plain function".into());
    }
    let parameters = function.params.iter().map(|parameter| signature::text(resolve, Some(&parameter.ty)));
    let parameters = parameters.collect::<Result<Vec<_>, _>>()?;
    let result = signature::text(resolve, function.result.as_ref())?;
    let success = result.strip_circumfix("result<", &format!(",{ERROR}>"));
    let shape = match (function.name.as_str(), parameters.first().map(String::as_str), success) {
        ("notify", ..) if function.result.is_none() => Shape::Emit,
        (.., None) => return Err("must return `result<T, error>`, with the `error` of `tenon:host/types`".into()),
        ("intercept", Some("borrow<next>"), _) => {
            Shape::Waterfall { echoes: parameters.last().map(String::as_str) == success }
        }
        ("consult", _, Some(answer)) if answer.starts_with("option<") => Shape::Serial,
        (_, Some("borrow<entry>"), _) => Shape::Addressed,
        _ => Shape::Service,
    };
    Ok((shape, format!("({})->{result}", parameters.join(","))))
}
