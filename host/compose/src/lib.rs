//! Turns profiles, bundles and the user's patches into rows, and keeps settings and grants.
//!
//! Composing reads files and the environment, and starts nothing. Every error names its file and
//! line.

mod composer;
mod edit;
mod error;
mod file;
mod grant;
mod home;
mod library;
mod manifest;
mod patch_file;
mod pins;
mod profile;
mod row;
mod settings;
mod tree;
mod trust;
mod variables;
mod yaml;

pub use composer::{Composer, Composition, Preset, Store};
pub use error::{Error, Result, suggest};
pub use file::{Stamp, replace as replace_file};
pub use grant::{Access, Denial, Dir, Grant, Http, Key, Reach, Secret, SecretUse};
pub use home::Home;
pub use library::{Library, ShippedFiles};
pub use manifest::{Manifest, accepted_form, check_config};
pub use patch_file::{Change, Edit, written_path};
pub use pins::Pin;
pub use profile::{Command, Parameter, ParameterKind, Profile};
pub use row::{Limits, Origin, PluginRef, Restriction, Row, is_name};
pub use settings::{CredentialSource, Credentials, Settings};
pub use trust::{Proposal, Workspace};
pub use variables::literal;
pub use yaml::{flow, parse_yaml};
