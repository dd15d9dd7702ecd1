//! Writes WIT types as text without their names, so that equal text means equal types.

use wit_parser::{Handle, Resolve, Type, TypeDefKind, TypeId, TypeOwner};

/// Far above any real type, and far below what a few nested aliases can expand to.
const MAX_TEXT: usize = 64 << 10;

/// The type of `host/types.error`. The host writes such values itself.
pub(super) const ERROR: &str = "record{kind:enum{invalid,not-found,denied,conflict,unavailable,cancelled,timed-out,\
    limit,trapped,failed},code:string,message:string,details:option<string>}";

/// The function that the host calls in this interface, if it calls one, and the type it expects.
pub(super) fn expected(interface: &str) -> Option<(&'static str, String)> {
    const PARCEL: &str = "record{data:string,handles:list<own<handle>>}";
    const REGISTRATION: &str = "record{kind:string,name:string,data:string}";
    const EVENT: &str = "record{seq:u64,time:u64,type:string,data:string,author:option<string>,extra:option<string>}";
    Some(match interface {
        super::LIFECYCLE => ("activate", format!("(string)->result<list<{REGISTRATION}>,{ERROR}>")),
        super::WORKER => ("run", format!("(string,{PARCEL})->result<{PARCEL},{ERROR}>")),
        super::APP => ("main", format!("(string)->result<u8,{ERROR}>")),
        super::JOB => ("step", format!("(borrow<session>)->result<bool,{ERROR}>")),
        super::SESSION_EVENT => ("notify", format!("(borrow<session>,list<{EVENT}>)->_")),
        super::SESSION_STATUS => ("notify", "(borrow<session>,enum{opened,running,idle,closed})->_".into()),
        _ => return None,
    })
}

pub(super) fn text(resolve: &Resolve, ty: Option<&Type>) -> Result<String, String> {
    let id = match ty {
        None => return Ok("_".into()),
        Some(Type::Id(id)) => *id,
        Some(primitive) => return Ok(format!("{primitive:?}").to_lowercase()),
    };
    let inner = |ty: &Type| text(resolve, Some(ty));
    let named = |name: &str, ty: Option<&Type>| Ok(format!("{name}:{}", text(resolve, ty)?));
    Ok(match &resolve.types[id].kind {
        TypeDefKind::Type(alias) => inner(alias)?,
        TypeDefKind::Resource => format!("own<{}>", resource(resolve, id)?),
        TypeDefKind::Handle(Handle::Own(id)) => format!("own<{}>", resource(resolve, *id)?),
        TypeDefKind::Handle(Handle::Borrow(id)) => format!("borrow<{}>", resource(resolve, *id)?),
        TypeDefKind::Option(item) => format!("option<{}>", inner(item)?),
        TypeDefKind::List(item) => format!("list<{}>", inner(item)?),
        TypeDefKind::Result(result) => {
            format!("result<{},{}>", text(resolve, result.ok.as_ref())?, text(resolve, result.err.as_ref())?)
        }
        TypeDefKind::Tuple(tuple) => format!("tuple<{}>", join(tuple.types.iter().map(inner))?),
        TypeDefKind::Record(record) => {
            format!("record{{{}}}", join(record.fields.iter().map(|field| named(&field.name, Some(&field.ty))))?)
        }
        TypeDefKind::Variant(variant) => {
            format!("variant{{{}}}", join(variant.cases.iter().map(|case| named(&case.name, case.ty.as_ref())))?)
        }
        TypeDefKind::Enum(cases) => format!("enum{{{}}}", join(cases.cases.iter().map(|case| Ok(case.name.clone())))?),
        TypeDefKind::Flags(flags) => {
            format!("flags{{{}}}", join(flags.flags.iter().map(|flag| Ok(flag.name.clone())))?)
        }
        other => return Err(format!("passes a {}, which cannot cross between plugins", other.as_str())),
    })
}

fn join(parts: impl Iterator<Item = Result<String, String>>) -> Result<String, String> {
    let mut joined = String::new();
    for part in parts {
        joined += if joined.is_empty() { "" } else { "," };
        joined += &part?;
        if joined.len() > MAX_TEXT {
            return Err("has a type that is too large".into());
        }
    }
    Ok(joined)
}

fn resource(resolve: &Resolve, id: TypeId) -> Result<&str, String> {
    let definition = &resolve.types[id];
    let name = definition.name.as_deref().unwrap_or_default();
    match (&definition.kind, definition.owner) {
        (TypeDefKind::Type(Type::Id(alias)), _) => resource(resolve, *alias),
        (_, TypeOwner::Interface(owner)) if resolve.id_of(owner).is_some_and(|id| id.starts_with("tenon:host/")) => {
            Ok(name)
        }
        _ => Err(format!("passes the resource `{name}`, but only the host's resources cross between plugins")),
    }
}
