//! The start of a generated session id stands for all of it.

use tenon_sdk::sessions::{self, Selection};
use tenon_sdk::{Error, Result};

/// Shorter text could well be a name of the user's own.
const SHORTEST: usize = 8;
const WHOLE: usize = 36;

/// The id of the one session that `given` is the start of, or else `given` itself.
pub fn full_id(given: &str) -> Result<String> {
    if !(SHORTEST..WHOLE).contains(&given.len()) || !given.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        return Ok(given.into());
    }
    let all = sessions::list(&Selection { cwd: None, ids: Vec::new(), top_level: false, extra: None }, 0, u32::MAX)?;
    let ids = Vec::from_iter(all.into_iter().map(|session| session.info.id).filter(|id| id.starts_with(given)));
    match &Vec::from_iter(ids.iter().filter(|id| id.len() == WHOLE))[..] {
        _ if ids.iter().any(|id| id == given) => Ok(given.into()),
        [] => Ok(given.into()),
        [only] => Ok(only.to_string()),
        several => {
            Err(Error::invalid("AMBIGUOUS_ID", format!("{} sessions start with {given}; give more", several.len())))
        }
    }
}
